"""A value with its uncertainty."""

from dataclasses import dataclass, field, replace
from typing import Literal

Z_95 = 1.959963984540054
"""The 97.5th percentile of the standard normal distribution."""

type Bound = Literal["lower", "upper"] | None


@dataclass(frozen=True)
class Estimate:
    """A measure estimated from samples.

    Attributes:
        value: The point estimate, also given by `float()`.
        stderr: Its standard error.
        interval: A 95% confidence interval for the true value.
        method: The name of the estimator.
        n: The number of rows used.
        notes: Warnings about the data or the estimator.
        bound: "lower" if the data bound the true value only from below, so that the interval
            ends at the largest possible value; "upper" for the reverse; otherwise None.

    Examples:
        >>> print(Estimate(1.02, 0.01, (1.0, float("inf")), "infonce", 5000, bound="lower"))
        at least 1 (estimate 1.02; 95%: 1 to inf; infonce, n=5,000)
    """

    value: float
    stderr: float
    interval: tuple[float, float]
    method: str
    n: int
    notes: tuple[str, ...] = ()
    bound: Bound = field(default=None, kw_only=True)

    def __float__(self) -> float:
        return float(self.value)

    def __str__(self) -> str:
        low, high = self.interval
        details = f"95%: {low:.4g} to {high:.4g}; {self.method}, n={self.n:,}"
        summary = f"{self.value:.4g} ({details})"
        if self.bound:
            limit = f"at least {low:.4g}" if self.bound == "lower" else f"at most {high:.4g}"
            summary = f"{limit} (estimate {self.value:.4g}; {details})"
        return "\n".join([summary, *(f"note: {note}" for note in self.notes)])


def convert_unit[Result: Estimate](nats: Result, unit: float) -> Result:
    """Divide an estimate in nats by `unit`, which comes from `get_nats_per_unit`."""
    low, high = nats.interval
    value, stderr = float(nats.value / unit), float(nats.stderr / unit)
    interval = float(low / unit), float(high / unit)
    return replace(nats, value=value, stderr=stderr, interval=interval)
