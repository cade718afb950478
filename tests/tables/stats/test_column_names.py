import pytest

from infobits._tables.stats.column_names import has_id_name, has_time_index_name, has_time_name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("user_id", (True, False, False)),
        ("orderId", (True, False, False)),
        ("paid", (False, False, False)),
        ("Year", (False, True, True)),
        ("birth_year", (False, True, False)),
        ("days open", (False, True, False)),
        ("created_at", (False, False, True)),
    ],
)
def test_roles_of_names(name, expected):
    assert (has_id_name(name), has_time_name(name), has_time_index_name(name)) == expected
