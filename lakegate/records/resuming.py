"""A marker that stands while a load commits its tables, so that the next load knows if it was cut short."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from lakegate.lake.layout import DatasetHome

if TYPE_CHECKING:
    from lakegate.engine.table_load import TableLoad

_MARKER = "_committing.json"


def mark_committing(home: DatasetHome, load_id: str, tables: Sequence[str]) -> None:
    home.store.write(home.url(_MARKER), json.dumps({"load_id": load_id, "tables": list(tables)}).encode())


def unmark(home: DatasetHome) -> None:
    home.store.remove(home.url(_MARKER))


def resume(home: DatasetHome, load_id: str, tables: Sequence["TableLoad"]) -> tuple[str, list[str]]:
    """The id to load under, and a note if that finishes an earlier load. Its finished tables are not done again."""
    try:
        marker = json.loads(home.store.read(home.url(_MARKER)))
    except FileNotFoundError:
        return load_id, []
    earlier = marker["load_id"]
    finished = [load for load in tables if load.ledger.commit and load.ledger.commit.load_id == earlier]
    waiting = [load.name for load in tables if load.name in marker["tables"] and load not in finished]

    def repeats(load: "TableLoad") -> bool:
        commit = load.ledger.commit
        taken = {entry.unit for entry in load.ledger.entries if entry.load_id == earlier}
        reloaded = commit is not None and commit.reloaded
        return all(s.action == "seen" or s.unit in taken or (s.action == "reload" and reloaded) for s in load.steps)

    if not waiting or not all(map(repeats, finished)):
        return load_id, []
    for load in finished:
        load.steps = [replace(step, action="seen", changes=None, retires=()) for step in load.steps]
    done = f" Finished already: {', '.join(load.name for load in finished)}." if finished else ""
    return earlier, [f"Resuming load {earlier}, which was interrupted.{done} Still to do: {', '.join(waiting)}."]
