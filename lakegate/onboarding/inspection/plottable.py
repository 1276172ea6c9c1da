"""Which plots a table's profile has something for, and from which columns."""

from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from lakegate.contracts.names import NANOS_SUFFIX, SOURCE_DATE
from lakegate.onboarding.inspection.profile import TableProfile


def plots_for(table: TableProfile) -> dict[str, str]:
    """Functions of `lakegate.inspection.plots` by name, each with its caption."""
    plots = {
        "completeness": (
            table.rows,
            "**Completeness.** The share of rows in which each column has a value; of many columns, the emptiest.",
        ),
        "numbers": (numeric(table), "**Numbers.** How the values are spread. Look for spikes and stragglers."),
        "categories": (
            categorical(table),
            "**Categories.** The commonest values, in rows. Look for two spellings of one thing.",
        ),
        "timeline": (temporal(table), "**Time.** Rows by date. Look for gaps and for dates that cannot be."),
        "list_lengths": (lists(table), "**Lists.** How many items the rows have."),
    }
    return {name: caption for name, (shown, caption) in plots.items() if shown}


def _having(table: TableProfile, *tests: Callable[[pa.DataType], bool]) -> list[str]:
    filled = [name for name in table.contract.columns if table.sample[name].null_count < len(table.sample)]
    return [name for name in filled if any(test(table.sample[name].type) for test in tests)]


def numeric(table: TableProfile) -> list[str]:
    found = _having(table, pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return [name for name in found if [name] != list(table.key) and not name.endswith(NANOS_SUFFIX)]


def categorical(table: TableProfile) -> list[str]:
    found = _having(table, pa.types.is_string, pa.types.is_boolean)
    return [c.name for c in table.columns if c.name in found and 1 < (c.distinct or 0) <= (table.rows - c.nulls) / 5]


def temporal(table: TableProfile) -> list[str]:
    dated = table.contract.dated_by_path and len(table.sample[SOURCE_DATE].unique()) > 1
    return _having(table, pa.types.is_date, pa.types.is_timestamp) + [SOURCE_DATE] * dated


def lists(table: TableProfile) -> list[str]:
    lengths = {name: pc.list_value_length(table.sample[name]) for name in _having(table, pa.types.is_list)}
    return [name for name, counts in lengths.items() if pc.count_distinct(counts).as_py() > 1]
