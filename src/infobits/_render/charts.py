"""Chart data classes that draw on Matplotlib axes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
lazy from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from .figures import format_plot_label

_PRIMARY_COLOR, _MUTED_COLOR, _TEXT_COLOR = "#2166ac", "#b8c4d0", "#222222"
_ALERT_COLOR, _MISSING_COLOR = "#c51b2d", "#e8e8e8"
_LINE_COLORS = (_PRIMARY_COLOR, "#e08214", "#1b7837", "#762a83", "#35978f", "#777777")
_MAX_BARS, _MAX_BIN_NAME_LENGTH = 40, 38


class Chart(Protocol):
    """A titled chart that a report can plot or embed in its HTML page."""

    @property
    def title(self) -> str:
        """The title, which is also the image's alternative text."""

    @property
    def size(self) -> tuple[float, float]:
        """The figure's width and height in inches."""

    def draw(self, ax: Any) -> Any:
        """Draw on `ax` and return it."""


def _style_axes(ax: Any, title: str) -> Any:
    ax.set_title(format_plot_label(title, 80), loc="left", fontsize=11)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _label_x_axis(ax: Any, names: Sequence[str], max_count: int, width: int) -> None:
    """Label up to `max_count` evenly spaced integer positions with their slanted `names`."""
    ticks = range(0, len(names), (len(names) - 1) // max_count + 1 or 1)
    labels = [format_plot_label(names[index], width) for index in ticks]
    ax.set_xticks(ticks, labels, rotation=40, ha="right", rotation_mode="anchor", fontsize=8)


@dataclass(frozen=True)
class BarChart:
    """Ranked horizontal bars, with (low, high) `intervals` and `marks` to compare them with."""

    title: str
    unit: str
    names: Sequence[str]
    values: Sequence[float]
    marks: Sequence[float] = ()
    muted: Sequence[bool] = ()
    intervals: Sequence[tuple[float, float]] = ()

    @property
    def size(self) -> tuple[float, float]:
        """The figure's width and height in inches."""
        return 8.0, 1.2 + 0.26 * min(len(self.names), _MAX_BARS)

    def draw(self, ax: Any) -> Any:
        """Draw on `ax` and return it."""
        names, values = self.names[:_MAX_BARS], self.values[:_MAX_BARS]
        positions = np.arange(len(names))
        colors = [
            _MUTED_COLOR if is_muted else _PRIMARY_COLOR for is_muted in self.muted[:_MAX_BARS]
        ] or _PRIMARY_COLOR
        errors = None
        if self.intervals:
            errors = np.maximum((np.array(self.intervals[:_MAX_BARS]).T - values) * [[-1], [1]], 0)
        ax.barh(positions, values, xerr=errors, color=colors, ecolor=_TEXT_COLOR)
        if self.marks:
            ax.plot(self.marks[:_MAX_BARS], positions, "|", color=_TEXT_COLOR, markersize=12)
        ax.set_yticks(positions, [format_plot_label(name) for name in names])
        ax.set_ylim(len(names) - 0.4, -0.6)
        ax.set_xlim(left=0)
        suffix = f" (the first {_MAX_BARS} of {len(self.names):,})" * (len(self.names) > _MAX_BARS)
        ax.set_xlabel(self.unit + suffix)
        return _style_axes(ax, self.title)


@dataclass(frozen=True)
class HeatMap:
    """A symmetric matrix of fractions from 0 to 1, with NaN where none was measured."""

    title: str
    names: Sequence[str]
    fractions: np.ndarray

    @property
    def size(self) -> tuple[float, float]:
        """The figure's width and height in inches."""
        return 8.0, min(3.0 + 0.3 * len(self.names), 7.5)

    def draw(self, ax: Any) -> Any:
        """Draw on `ax` and return it."""
        names = [format_plot_label(name, 24) for name in self.names]
        positions = np.arange(len(names))
        ax.set_facecolor(_MISSING_COLOR)
        cells = ax.pcolormesh(positions, positions, self.fractions, cmap="Blues", vmin=0, vmax=1)
        ax.set_xticks(positions, names, rotation=45, ha="right", rotation_mode="anchor")
        ax.set_yticks(positions, names)
        ax.invert_yaxis()
        ax.figure.colorbar(cells, ax=ax, format=lambda fraction, _: f"{fraction:.0%}")
        return _style_axes(ax, self.title)


@dataclass(frozen=True)
class PairedHistogram:
    """Reference and current fractions, of shape (2, bins), as adjacent bars."""

    title: str
    names: Sequence[str]
    fractions: np.ndarray

    @property
    def size(self) -> tuple[float, float]:
        """The figure's width and height in inches."""
        max_length = min(max(map(len, self.names), default=0), _MAX_BIN_NAME_LENGTH)
        return 8.0, 2.6 + 0.06 * max_length  # the rotated names need the second term

    def draw(self, ax: Any) -> Any:
        """Draw on `ax` and return it."""
        positions = np.arange(len(self.names))
        ax.bar(positions - 0.2, self.fractions[0], 0.4, color=_MUTED_COLOR, label="reference")
        ax.bar(positions + 0.2, self.fractions[1], 0.4, color=_PRIMARY_COLOR, label="current")
        _label_x_axis(ax, self.names, 30, _MAX_BIN_NAME_LENGTH)
        ax.yaxis.set_major_formatter(lambda fraction, _: f"{100 * fraction:g}%")
        ax.legend(frameon=False, ncols=2, loc="lower right", bbox_to_anchor=(1, 1))
        return _style_axes(ax, self.title)


@dataclass(frozen=True)
class TimelineMap:
    """A heat map of `values`, with shape (names, steps), NaN for none and a dot at each flag."""

    title: str
    unit: str
    names: Sequence[str]
    step_names: Sequence[str]
    values: np.ndarray
    flags: np.ndarray

    @property
    def size(self) -> tuple[float, float]:
        """The figure's width and height in inches."""
        return 9.0, 2.0 + 0.24 * min(len(self.names), _MAX_BARS)

    def draw(self, ax: Any) -> Any:
        """Draw on `ax` and return it."""
        values, names = self.values[:_MAX_BARS], self.names[:_MAX_BARS]
        ax.set_facecolor(_MISSING_COLOR)
        maximum = max(np.fmax.reduce(values, axis=None, initial=0), 0.02)
        image = ax.imshow(
            values, "Blues", aspect="auto", interpolation="none", vmin=0, vmax=maximum
        )
        rows, steps = np.nonzero(self.flags[:_MAX_BARS])
        size = min(max(300 / len(self.step_names), 1.5), 6)
        outline = {"markeredgecolor": "white", "markeredgewidth": size / 8}
        ax.plot(steps, rows, "o", color=_ALERT_COLOR, markersize=size, **outline)
        _label_x_axis(ax, self.step_names, 16, 20)
        ax.set_yticks(range(len(names)), [format_plot_label(name) for name in names])
        if len(self.names) > _MAX_BARS:
            ax.set_ylabel(f"the first {_MAX_BARS} of {len(self.names):,}")
        ax.figure.colorbar(image, ax=ax, label=self.unit)
        return _style_axes(ax, self.title)


@dataclass(frozen=True)
class Timeline:
    """Named lines of (time, value, expected value, is flagged) points, in order of time."""

    title: str
    unit: str
    lines: Mapping[str, Sequence[tuple[Any, Any, Any, bool]]]

    @property
    def size(self) -> tuple[float, float]:
        """The figure's width and height in inches."""
        return 9.0, 2.3

    def draw(self, ax: Any) -> Any:
        """Draw on `ax` and return it."""
        handles = []
        for color, points in zip(_LINE_COLORS, self.lines.values(), strict=False):
            times, values, expected, flags = map(np.array, zip(*points, strict=True))
            handles += ax.plot(
                times, values, color=color, linewidth=1.2, marker="." * (len(times) < 40)
            )
            (dashed,) = ax.plot(times, expected, ":", color=color, linewidth=0.9)
            (dots,) = ax.plot(
                times[flags], values[flags], "o", color=_ALERT_COLOR, markersize=4, zorder=3
            )
        if isinstance(locator := ax.xaxis.get_major_locator(), AutoDateLocator):
            formatter = ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
            ax.xaxis.set_major_formatter(formatter)
        names = [format_plot_label(name, 16) for name in self.lines]
        style = {"frameon": False, "fontsize": 8, "loc": "upper left", "bbox_to_anchor": (1, 1.1)}
        legend = ax.legend([*handles, dashed, dots], [""] * (len(handles) + 2), **style)
        for text, name in zip(legend.get_texts(), [*names, "by chance", "drift"], strict=False):
            text.set_text(name)  # Matplotlib would skip a label that starts with an underscore
        ax.set_ylim(bottom=0)
        ax.set_ylabel(self.unit)
        return _style_axes(ax, self.title)
