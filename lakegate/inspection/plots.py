"""Plots of a table's profile, for notebooks."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakegate.errors import missing_extra
from lakegate.onboarding.inspection.profile import TableProfile, share, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PANELS = 12
_MOST_BARS = 40
_BINS = 30
_SKEW = 50
_MOST_PERIODS = 150
_PERIODS = {"s": "second", "m": "minute", "h": "hour", "D": "day", "M": "month", "Y": "year"}
_STYLE = {
    "text.parse_math": False,  # a $ in a value is a dollar
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "font.size": 9,
    "date.converter": "concise",
}


def completeness(table: TableProfile) -> None:
    """The share of rows in which each column has a value; of many columns, the emptiest."""
    emptiest = sorted(table.columns, key=lambda column: -column.null_rate)[:_MOST_BARS]
    columns = [column for column in table.columns if column in emptiest]
    with _panels([f"Rows with a value, of {table.rows:,}"], 0.8 + 0.22 * len(columns)) as (axes,):
        bars = _bars(axes, [(column.name, 100 * (1 - column.null_rate)) for column in columns])
        axes.bar_label(bars, [share(1 - column.null_rate) for column in columns], padding=3)
        axes.set(xlim=(0, 108), xticks=[])
        axes.spines["bottom"].set_visible(False)


def numbers(table: TableProfile, columns: Sequence[str] = ()) -> None:
    """How the values are spread."""
    for axes, values in _samples(table, columns or table.numeric[:_MOST_PANELS]):
        floats = pc.cast(values, pa.float64(), safe=False).to_numpy()
        _histogram(axes, floats[np.isfinite(floats)])


def categories(table: TableProfile, columns: Sequence[str] = ()) -> None:
    """The commonest values, in rows."""
    columns, profiles = columns or table.categorical[:_MOST_PANELS], {c.name: c for c in table.columns}
    with _panels([f"{name} ({profiles[name].distinct:,} distinct)" for name in columns]) as panels:
        for axes, name in zip(panels, columns, strict=True):
            _bars(axes, profiles[name].commonest)
            axes.locator_params(axis="x", integer=True, nbins=4)


def timeline(table: TableProfile, columns: Sequence[str] = ()) -> None:
    """Rows by date."""
    for axes, values in _samples(table, columns or table.temporal[:_MOST_PANELS]):
        moments = values.to_numpy().astype("datetime64[ms]")
        # matplotlib knows only the years 1 to 9999, and pads the axis.
        periods, counts, unit = _by_period(
            moments[(moments > np.datetime64("1000")) & (moments < np.datetime64("9000"))]
        )
        starts, ends = (edge.astype("datetime64[ms]") for edge in (periods, periods + 1))
        axes.bar(starts, counts, (ends - starts) * 0.9, align="edge")
        axes.set_ylabel(f"rows per {unit}")
        axes.tick_params(axis="x", labelsize=8)
        axes.locator_params(axis="y", integer=True)


def list_lengths(table: TableProfile, columns: Sequence[str] = ()) -> None:
    """How many items the rows have."""
    for axes, values in _samples(table, columns or table.lists[:_MOST_PANELS]):
        _histogram(axes, pc.list_value_length(values).to_numpy())


def _samples(table: TableProfile, columns: Sequence[str]) -> Iterator[tuple["Axes", pa.ChunkedArray]]:
    """A panel for each column, with the column's values in the sample. The figure is shown after the last."""
    note = f"A random {len(table.sample):,} of {table.rows:,} rows" if len(table.sample) < table.rows else ""
    with _panels(columns, note=note) as panels:
        yield from zip(panels, (table.sample[name].drop_null() for name in columns), strict=True)


def _by_period(moments: Any) -> tuple[Any, Any, str]:
    """Counts for whole calendar periods, since bins that cut through days show bumps that are not there."""
    for code, unit in _PERIODS.items():  # noqa: B007
        periods, counts = np.unique(moments.astype(f"datetime64[{code}]"), return_counts=True)
        if not len(periods) or (periods[-1] - periods[0]).astype(int) <= _MOST_PERIODS:
            break
    return periods, counts, unit


def _bars(axes: "Axes", pairs: Sequence[tuple[str, float]]) -> Any:
    bars = axes.barh(range(len(pairs)), [size for _, size in pairs], height=0.7)
    axes.set_yticks(range(len(pairs)), [short(label, 26) for label, _ in pairs])
    axes.set_ylim(max(len(pairs), 4) - 0.4, -0.6)
    return bars


def _histogram(axes: "Axes", values: Any) -> None:
    if not len(values):
        return
    low, high = float(values.min()), float(values.max())
    few = high - low <= 2 * _BINS and abs(high) < 2**40 and (values == np.round(values)).all()
    if few:
        counts, _, _ = axes.hist(values, bins=list(np.arange(low - 0.5, high + 1)), rwidth=0.85)
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    else:
        margin = max(abs(high), 1) * 1e-9  # equal values, or huge and close ones, leave no room for bins
        counts, _, _ = axes.hist(values, bins=_BINS, range=(low - margin, high + margin))
        axes.locator_params(axis="x", nbins=5)
    filled = np.asarray(counts)[np.asarray(counts) > 0]
    if filled.max() > _SKEW * np.median(filled):
        axes.set(yscale="log", ylabel="rows (log scale)", ylim=(0.7, None))
        axes.yaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()
    else:
        axes.locator_params(axis="y", integer=True)


@contextmanager
def _panels(titles: Sequence[str], height: float = 2.4, note: str = "") -> Iterator[list["Axes"]]:
    try:
        from matplotlib import pyplot
    except ImportError:
        raise missing_extra("Plotting", "notebooks") from None

    across = min(max(len(titles), 1), 3)
    down = ceil(max(len(titles), 1) / across)
    style: Any = _STYLE
    with pyplot.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = pyplot.figure(figsize=(max(7, 3.7 * across), height * down), layout="constrained")
        if note:
            figure.suptitle(note, fontsize=9)
        yield [figure.add_subplot(down, across, place, title=short(title, 44)) for place, title in enumerate(titles, 1)]
        pyplot.show()
