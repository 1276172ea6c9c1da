"""A marker that stands while a load commits its tables, so that the next load knows if it was cut short."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from lakegate.commit.journal import Journal
from lakegate.commit.steps import Step
from lakegate.contracts.files import Dataset
from lakegate.lake.layout import DatasetHome

if TYPE_CHECKING:
    from lakegate.load.table_load import TableLoad

_MARKER = "_committing.json"


class Marker(NamedTuple):
    load_id: str
    tables: dict[str, str]
    """A digest of the files that each is to be given."""


def read_marker(home: DatasetHome) -> Marker | None:
    try:
        return Marker(**json.loads(home.store.read(home.url(_MARKER))))
    except (FileNotFoundError, ValueError, TypeError):  # without it a load is still right, only less brief
        return None


def mark_committing(home: DatasetHome, load_id: str, tables: Sequence["TableLoad"]) -> bool:
    """Whether the mark is new, and not that of an interrupted attempt under this id."""
    earlier = read_marker(home)
    carried = earlier.tables if earlier and earlier.load_id == load_id else {}
    marker = Marker(load_id, carried | {load.name: _delivery(load) for load in tables})
    home.store.write(home.url(_MARKER), json.dumps(marker._asdict()).encode())
    return not carried


def unmark(home: DatasetHome, load_id: str) -> None:
    if (marker := read_marker(home)) and marker.load_id == load_id:
        home.store.remove(home.url(_MARKER))


def _committed_by(marker: Marker, tables: Sequence["TableLoad"]) -> list["TableLoad"]:
    return [load for load in tables if load.ledger.commit and load.ledger.commit.load_id == marker.load_id]


def resume(home: DatasetHome, load_id: str, tables: list["TableLoad"]) -> tuple[str, list["TableLoad"], list[str]]:
    """The id to load under, the tables with what is left to do, and a note if that finishes an earlier load."""
    marker = read_marker(home)
    if marker is None or marker.load_id == load_id:
        return load_id, tables, []
    finished = _committed_by(marker, tables)
    waiting = [load for load in tables if load.name in marker.tables and load not in finished]
    if not any(load.has_work for load in waiting):
        return load_id, tables, []
    done = f" Finished already: {', '.join(load.name for load in finished)}." if finished else ""
    same_files = all(_delivery(load) == marker.tables[load.name] for load in waiting)
    if not same_files or not all(_repeats(load, marker) for load in finished):
        # Under its own id, so that a rollback takes back only what this load does.
        return load_id, tables, [f"Load {marker.load_id} has not finished, and this one has other files.{done}"]
    left = [
        replace(load, steps=[Step(step.unit, "seen", step.slot) for step in load.steps]) if load in finished else load
        for load in tables
    ]
    to_do = ", ".join(load.name for load in waiting)
    note = f"Resuming load {marker.load_id}, which was interrupted.{done} Still to do: {to_do}."
    return marker.load_id, left, [note]


def finish_records(home: DatasetHome, dataset: Dataset, user: str, tables: Sequence["TableLoad"]) -> None:
    """Writes the records of tables that a load committed just before it was killed."""
    marker = read_marker(home)
    if marker is None or not (finished := _committed_by(marker, tables)):
        return
    journal = Journal(home, dataset, marker.load_id, user)
    for load in finished:
        assert load.ledger.commit
        journal.recover(load.name, load.ledger.commit)
    if len(finished) == len(marker.tables):
        unmark(home, marker.load_id)


def _repeats(load: "TableLoad", marker: Marker) -> bool:
    """Whether the steps would only do again what the marked load did to the table."""
    commit = load.ledger.commit
    if commit is None or commit.contract != load.contract.model_dump(mode="json", exclude_defaults=True):
        return not load.reads
    return all(step.action == "seen" for step in load.steps) or _delivery(load) == marker.tables.get(load.name)


def _delivery(load: "TableLoad") -> str:
    files = sorted({(step.unit.shown, step.unit.sha256) for step in load.steps if step.action != "seen"})
    return hashlib.sha256(json.dumps([load.policies.mode, files]).encode()).hexdigest()
