"""Erases the plain values that a table kept from before one of its columns was masked.

The commit that brings the mask also sets a property, and the last step here removes it. So if this is killed, the
next load commits and sweeps again.
"""

from collections.abc import Mapping, Sequence

from pyiceberg.table import update
from pyiceberg.table.refs import MAIN_BRANCH

from lakegate.commit import expiry
from lakegate.commit.snapshot import MASKED_AT_PROPERTY, PendingCommit
from lakegate.commit.sweep import Sweep, Swept, withhold_errors
from lakegate.errors import LakegateError
from lakegate.load.open_dataset import OpenDataset
from lakegate.load.table_load import TableLoad
from lakegate.load.waiting import Refusals


def require_erasable(loads: Sequence[TableLoad]) -> None:
    """Refuses, before anything is committed, if the earlier snapshots would have to stay."""
    for one in (one for load in loads for one in (load, load.history) if one):
        if table := one.live.table:
            obstacles = [f"the tag or branch {label}" for label in table.refs() if label != MAIN_BRANCH]
            for obstacle in obstacles + ["the property gc.enabled=false"] * (not expiry.may_delete(table)):
                raise LakegateError(
                    f"{one.identifier} cannot be masked: {obstacle} keeps earlier snapshots, which have the plain "
                    "values. Nothing was loaded. Remove it and load again; `lakegate tag --delete` removes a tag."
                )


def start_sweep(opened: OpenDataset, loads: Sequence[TableLoad], commits: Mapping[str, PendingCommit]) -> Sweep:
    """`commits` are by their tables' names."""
    tables = {one.name: commits[one.name].table for load in loads for one in (load, load.history) if one}
    return Sweep(opened.workspace.catalog, opened.dataset, opened.bronze.home, tables)


def finish_sweep(
    opened: OpenDataset, sweep: Sweep, loads: Sequence[TableLoad], commits: Mapping[str, PendingCommit]
) -> None:
    catalog, swept = opened.workspace.catalog, {}
    for load in loads:
        withhold_errors(opened.bronze.home, "(withheld: it may quote masked values)", load.name)
        for one in (one for one in (load.history, load) if one):  # the table last: its property says what is left
            swept[one.name] = Swept(one.identifier, commits[one.name].snapshot_id, load.contract.masks)
    Refusals(opened.workspace, opened.dataset).erase()
    sweep.finish(swept)
    for identifier, snapshot_id, *_ in swept.values():
        if (table := catalog.table(identifier)) and table.metadata.current_snapshot_id == snapshot_id:
            expiry.commit_updates(catalog, table, update.RemovePropertiesUpdate(removals=[MASKED_AT_PROPERTY]))
