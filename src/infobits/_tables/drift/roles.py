"""The columns that give rows their roles: a time, a segment, a group and a weight."""

from dataclasses import asdict, dataclass
from typing import Any

from ..io.batches import Field
from ..io.dataframes import DATE, EMPTY, LABEL
from ..io.table import Table, as_list
from ..stats.weights import RowWeights, read_weights
from .cells import parse_duration


@dataclass(frozen=True)
class Roles:
    """The arguments of those names, as `drift` and `baseline` take them."""

    time: str | None = None
    every: str | None = None
    by: tuple[str, ...] = ()
    groups: str | None = None
    weights: str | None = None

    @classmethod
    def from_arguments(cls, time: Any, every: Any, by: Any, groups: Any, weights: Any) -> Roles:
        """Normalize the arguments, which are not yet resolved against a table."""
        return cls(time, every, tuple(as_list(by)), groups, weights)

    def validate_served(self, stored: Roles, is_version_1: bool, target: str | None) -> None:
        """Raise an error for an argument that a baseline with the roles `stored` cannot serve."""
        arguments = asdict(self) | {"target": target if is_version_1 else None}
        for name, value in arguments.items():
            stored_value = getattr(stored, name, None)
            if _fold_names(value) in ([], _fold_names(stored_value)):
                continue
            if is_version_1:
                cause = "has format version 1, which"
            elif stored_value:
                cause = f"was made with {name}={_format_names(stored_value)}, so it"
            else:
                cause = f"was made without {name}=, so it"
            raise ValueError(
                f"the baseline {cause} cannot serve {name}={_format_names(value)}; "
                "make it again from the reference table with that option"
            )


def _fold_names(value: Any) -> list[str]:
    return [str(name).strip().casefold() for name in as_list(value)]


def _format_names(value: Any) -> str:
    return ", ".join(map(repr, as_list(value)))


@dataclass(frozen=True)
class Design:
    """The roles, resolved against one table. Their columns are not compared."""

    time: Field | None = None
    every: str | None = None
    by: tuple[Field, ...] = ()
    groups: Field | None = None
    weights: RowWeights | None = None

    @property
    def names(self) -> list[str]:
        """The names of the columns."""
        fields = [self.time, *self.by, self.groups, self.weights.column if self.weights else None]
        return [column.name for column in fields if column]

    @property
    def has_cells(self) -> bool:
        """Whether rows are divided into segments or windows."""
        return bool(self.by or self.time)

    @property
    def has_relative_weights(self) -> bool:
        """Whether there are weights that do not count rows."""
        return bool(self.weights and not self.weights.are_counts)

    @property
    def needs_histograms(self) -> bool:
        """Whether counts of distinct values over the whole table are not enough."""
        return self.has_cells or bool(self.groups) or self.has_relative_weights

    @property
    def is_aggregated(self) -> bool:
        """Whether a row stands for several independent ones, so that their order means nothing."""
        return bool(self.weights and self.weights.are_counts and self.weights.maximum > 1)

    @property
    def bucket_count(self) -> int:
        """The number of hash buckets in which groups are summed, or 0 without groups."""
        return 0 if self.groups is None else 256 if self.time else 1024

    def select_compared_fields(self, table: Table) -> list[Field]:
        """Return the other columns of `table`."""
        names = self.names
        if not (fields := [column for name, column in table.fields.items() if name not in names]):
            raise ValueError(f"{table.title} has no columns besides {_format_names(names)}")
        return fields

    def to_roles(self) -> Roles:
        """Return the arguments with the exact names of their columns."""
        return Roles(
            time=self.time.name if self.time else None,
            every=self.every,
            by=tuple(column.name for column in self.by),
            groups=self.groups.name if self.groups else None,
            weights=self.weights.column.name if self.weights else None,
        )


def _find_field(table: Table, name: str, role: str) -> Field:
    return table.fields[table.find_column(name, f"in {table.title}, {role}")]


def find_time(table: Table, name: str | None) -> Field | None:
    """Return the column that `time` names, if it is given, and parse it if it holds strings."""
    if name is None:
        return None
    if (time := _find_field(table, name, "time")).kind == LABEL:
        try:
            table.set_kind(time.name, DATE)
        except ValueError:
            raise ValueError(f"time {name!r} of {table.title} holds labels, not dates") from None
    if table.fields[time.name].kind == EMPTY:
        raise ValueError(f"time {name!r} of {table.title} has no values")
    return table.fields[time.name]


def resolve_design(table: Table, roles: Roles) -> Design:
    """Find and validate the columns of `roles` in `table`."""
    time = find_time(table, roles.time)
    if roles.every is not None:
        if time is None:
            raise ValueError(f"every={roles.every!r} needs time, the name of a column of dates")
        parse_duration(roles.every, time)
    by = tuple(_find_field(table, name, "by") for name in roles.by)
    groups = None if roles.groups is None else _find_field(table, roles.groups, "groups")
    weights = None if roles.weights is None else read_weights(table, roles.weights)
    return Design(time, roles.every, by, groups, weights)
