"""What a column's name suggests about its role."""

import re

_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uu?id|key|index|idx|seq|sequence|offset|no|nr|number|row|rowid|rownames?)$"
    r"|^unnamed|^$)|[a-z]I[dD]$"
)
_TIMESTAMP_WORDS = {"timestamp", "ts", "epoch", "date", "datetime", "at"}
_PERIOD_WORDS = {"year", "quarter", "month", "week", "day", "step", "batch"}
_TIME_WORDS = _PERIOD_WORDS | {"time", "timestamp", "epoch", "date", "period", "t", "yr", "age"}
_TIME_WORDS |= {"hour", "minute", "second"}


def _split_words(name: str) -> list[str]:
    return re.split(r"[\W_]", name.lower())


def has_id_name(name: str) -> bool:
    """Test whether `name` suggests an identifier or a row number, as "user_id" does."""
    return bool(_ID_NAME.search(name))


def has_time_name(name: str) -> bool:
    """Test whether `name` mentions a time or a duration, as "days_open" does."""
    return any(word.removesuffix("s") in _TIME_WORDS for word in _split_words(name))


def has_time_index_name(name: str, is_sorted: bool = False) -> bool:
    """Test whether `name` suggests when a row was recorded, as "year" and "created_at" do.

    A qualified period, such as "birth_year", counts only if the table `is_sorted` by it.
    """
    *qualifiers, last = _split_words(name)
    is_period = last in _PERIOD_WORDS and (is_sorted or not qualifiers)
    return is_period or last in _TIMESTAMP_WORDS or name.lower() == "time"
