"""The result of `fit`."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
lazy import polars as pl

from ..._render.charts import Chart
from ..._render.fits import plot_fits
from ..._render.report import Report, to_builtin_types
from ..._render.table import TextTable
from .samples import WeightedSample


@dataclass(frozen=True)
class Fit:
    """The best member of one family. The measures are per sample, in the report's unit.

    Attributes:
        name: The family's name in `scipy.stats`.
        parameters: The keyword arguments that construct the distribution.
        n_parameters: The number of its parameters that were fitted.
        cross_entropy: The mean negative log-likelihood.
        lost: Its excess over that of the best family, including the BIC penalty.
        stderr: The standard error of `lost`.
        kl_divergence: The divergence of a given distribution from this one, and None for data.

    Examples:
        >>> import infobits as ib
        >>> ib.fit([1, 2, 2, 3, 7], "poisson")["poisson"].parameters
        {'mu': 3, 'loc': 0}
    """

    name: str
    parameters: dict[str, float] = field(hash=False)
    n_parameters: int
    cross_entropy: float
    lost: float
    stderr: float
    kl_divergence: float | None
    _family: Any = field(repr=False, compare=False)

    @functools.cached_property
    def distribution(self) -> Any:
        """The frozen SciPy distribution."""
        # Freezing takes SciPy longer than a closed-form fit does, so it is deferred.
        shapes = dict(self.parameters)
        keywords = {name: shapes.pop(name) for name in ("loc", "scale") if name in shapes}
        return self._family(*shapes.values(), **keywords)

    def to_dict(self) -> dict[str, Any]:
        """Convert the fit to built-in types.

        Returns:
            A dict with a key for each attribute.

        Examples:
            >>> import infobits as ib
            >>> ib.fit([1, 2, 2, 3, 7], "poisson")["poisson"].to_dict()["n_parameters"]
            1
        """
        return to_builtin_types(self)


def _format_amount(value: float) -> str:
    return f"{value:.4f}" if abs(value) < 1e5 else f"{value:.3g}"


class _FitChart(NamedTuple):
    report: FitReport
    title: str = "The best fits"
    size: tuple[float, float] = (7.0, 4.0)

    def draw(self, ax: Any) -> Any:
        return self.report.plot(ax=ax)


@dataclass(frozen=True, repr=False, eq=False)
class FitReport(Report[Fit]):
    """Fitted families, best first. `report["gamma"]` is one `Fit`, and iteration yields all.

    Attributes:
        fits: The families that could be fitted.
        failed: The reason for each that could not.
        n: The number of samples, and None for a given distribution.
        missing: The number of missing values that were excluded.
        unit: The name of the unit, such as "bits".

    Examples:
        >>> import infobits as ib
        >>> report = ib.fit([0.5, 1.25, 2.0, 4.75], ["expon", "poisson"])
        >>> [fit.name for fit in report], report.failed
        (['expon'], {'poisson': 'it needs integer data'})
    """

    row_type = Fit

    fits: tuple[Fit, ...]
    failed: dict[str, str]
    n: int | None
    missing: int
    unit: str
    _sample: WeightedSample
    _source_distribution: Any

    @property
    def best(self) -> Any:
        """The best family's fit, as a frozen SciPy distribution."""
        return self.fits[0].distribution

    @property
    def resolution(self) -> float | None:
        """The step to which the data are taken to be rounded."""
        return self._sample.resolution

    def _iter_named_rows(self) -> Iterator[tuple[str, Fit]]:
        return ((fit.name, fit) for fit in self.fits)

    def _build_charts(self) -> Sequence[Chart]:
        return [_FitChart(self)]

    def __getitem__(self, name: object) -> Fit:
        if name in self:
            return super().__getitem__(name)
        reason = self.failed.get(str(name), "it is not among the families")
        raise KeyError(f"{name} was not fitted: {reason}")

    def to_polars(self) -> Any:
        """Convert the fits to a Polars DataFrame.

        Returns:
            A frame with a row for each fit, and its parameters as a struct.

        Examples:
            >>> import infobits as ib
            >>> ib.fit([1, 2, 2, 3, 7], "poisson").to_polars()["name"].to_list()
            ['poisson']
        """
        # The families have different parameters, so every row contributes to the struct's fields.
        return pl.DataFrame(self.to_dict()["families"], infer_schema_length=None)

    def _describe_scoring(self) -> str:
        if self.resolution:
            return f"Each value is scored by the probability of an interval of {self.resolution:g}."
        if self._sample.rounding_intervals is not None:
            return "Values repeat, so each is scored by the probability up to halfway to the next."
        return "Values are scored by their density, so the cross-entropy depends on their unit."

    def table(self) -> TextTable:
        """Tabulate the fits.

        Returns:
            The table that printing the report shows.

        Examples:
            >>> import infobits as ib
            >>> ib.fit([1, 2, 2, 3, 7], "poisson").table().title
            'Fits to 5 values, in bits per sample'
        """

        def format_row(fit: Fit) -> list[str]:
            amounts = [fit.cross_entropy, fit.lost, fit.stderr] if self.n else [fit.kl_divergence]
            values = ", ".join(f"{name}={value:.5g}" for name, value in fit.parameters.items())
            return [fit.name, *(_format_amount(x or 0.0) for x in amounts), values]

        title, header, notes = f"Minimum-KL fits, in {self.unit}", ["KL"], []
        if self.n:
            title = f"Fits to {self.n:,} values, in {self.unit} per sample"
            header = ["cross-entropy", "lost", "stderr"]
            notes = ["Lost is the excess over the best family, including the BIC penalty."]
            notes.append(self._describe_scoring())
            notes += [f"{self.missing:,} missing values are excluded."] * bool(self.missing)
        notes += [f"{name} failed: {reason}." for name, reason in self.failed.items()]
        rows, columns = [format_row(fit) for fit in self.fits], ["family", *header, "parameters"]
        return TextTable(title, columns, rows, notes, (0, len(header) + 1))

    def to_dict(self) -> dict[str, Any]:
        """Convert the report to built-in types, as `infobits fit --json` prints it.

        Returns:
            A dict with the keys n, missing, resolution, unit, families and failed.

        Examples:
            >>> import infobits as ib
            >>> ib.fit([1, 2, 2, 3, 7], "poisson").to_dict()["families"][0]["name"]
            'poisson'
        """
        fields = {name: getattr(self, name) for name in ("n", "missing", "resolution", "unit")}
        return fields | {"families": to_builtin_types(self.fits), "failed": dict(self.failed)}

    def _choose_bin_edges(self, log: bool) -> np.ndarray:
        sample, tail_mass = self._sample, 1e-4 if log else 0.005
        low, high = sample.compute_quantiles(tail_mass, 1 - tail_mass)
        center, max_distance = sample.center, sample.spread * (100 if log else 15)
        low, high = max(low, center - max_distance), min(high, center + max_distance)
        high = max(high, sample.values.take(np.searchsorted(sample.values, low) + 1, mode="clip"))
        bin_count = int(np.clip(2 * (self.n or 1e9) ** (1 / 3), 10, 120))
        step = sample.resolution or float(sample.is_integer)
        if not step:
            return np.linspace(low, high, bin_count + 1)
        width = step * np.ceil((high - low) / step / bin_count)  # or the heights would alternate
        return np.arange(low - step / 2, high + width, width)

    def plot(self, top: int = 3, *, log: bool = False, ax: Any = None) -> Any:  # type: ignore[override]
        """Draw the best fits over a histogram of the data.

        Args:
            top: The number of families to draw.
            log: Whether to use a logarithmic density axis, which shows more of the tails.
            ax: The Matplotlib axes to draw on. By default those of a new figure.

        Returns:
            The axes.

        Raises:
            ValueError: `top` is below 1.
            ImportError: Matplotlib is not installed.

        Examples:
            >>> import infobits as ib
            >>> from matplotlib.figure import Figure
            >>> ib.fit([1, 2, 2, 3, 7], "poisson").plot(ax=Figure().subplots()).get_ylabel()
            'density'
        """
        if top < 1:
            raise ValueError(f"top must be at least 1, not {top}")
        edges = self._choose_bin_edges(log)

        def compute_bin_densities(distribution: Any) -> np.ndarray:
            with np.errstate(all="ignore"):
                return np.diff(distribution.cdf(edges)) / np.diff(edges)

        curves = {}
        for rank, fit in enumerate(self.fits[:top]):
            label = f"{fit.name} (+{fit.lost:.3g} {self.unit})" if rank else fit.name
            curves[label] = compute_bin_densities(fit.distribution)
        if not self.n:
            heights = compute_bin_densities(self._source_distribution)
            return plot_fits(edges, "distribution", heights, curves, log, ax)
        masses = np.histogram(self._sample.values, edges, weights=self._sample.weights)[0]
        return plot_fits(edges, "data", masses / np.diff(edges), curves, log, ax)
