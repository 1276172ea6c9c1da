"""What planning checks and notices about tables that follow their source: snapshots, change files and history."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from lakegate.commit.keyed.events import delete_rule
from lakegate.commit.ledger import Ledger
from lakegate.commit.modes.register import mode_of
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Policies, TableContract
from lakegate.contracts.names import fold
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.duck import connect, words_of
from lakegate.load.request import LoadRequest, policies_for
from lakegate.sources.opening import Sample
from lakegate.sources.units import Unit

_COMPARED_CELLS = 5_000


def chosen_flags(request: LoadRequest, dataset: Dataset, name: str, contract: TableContract) -> Policies:
    """A snapshot table takes no other mode: its next export would remove the rows that such a load had added."""
    flags = request.policies
    stated = policies_for(contract, dataset.contract)
    if mode_of(stated).delivers_whole and flags.mode not in (None, stated.mode):
        if not request.caller.session:  # whose mode is a default, and not a choice for this table
            raise UsageError(
                f"--mode {flags.mode}: {dataset.identifier(name)} follows snapshots. Leave the flag out, or change "
                f"`mode` in {dataset.shown_path}."
            )
        flags = flags.model_copy(update={"mode": None})
    if contract.scope and mode_of(flags).rereads_seen:  # it overwrites the scopes that it is given, and no others
        return flags.model_copy(update={"mode": "append", "on_changed_file": "replace"})
    if mode_of(flags).rereads_seen:  # whoever says so need not be asked whether rows may go
        flags = flags.model_copy(update={"on_changed_file": "replace"})
    return flags


def standing_policies(dataset: Dataset, contract: TableContract, ledger: Ledger, offered: Sequence[Unit]) -> Policies:
    """Those that hold where no flag is given."""
    units = [*(entry.unit for entry in ledger.entries if entry.accepted), *offered]
    return policies_for(contract, dataset.contract, _of_source(contract, units))


def require_sound(
    dataset: Dataset, name: str, contract: TableContract, policies: Policies, folder: Path, keyed_yet: bool
) -> None:
    """Until a new table is `keyed_yet`, a flag or a file's own schema may still give it a key."""
    if not (keyed_yet or contract.key):
        return
    if mistake := mode_of(policies).mistake_in(contract, policies) or _mistake_in_columns(contract, folder):
        raise LakegateError(f"{dataset.shown_path}: tables.{name}: {mistake}. Nothing was loaded.")


def _mistake_in_columns(contract: TableContract, folder: Path) -> str | None:
    """What is wrong with the columns that the settings go by, as far as that shows without reading a row."""
    judged = [
        name
        for gate in contract.gates
        if gate.check in ("range", "allowed", "pattern", "complete")
        for name in gate.subjects
    ]
    for name in (contract.latest_by, *sorted(words_of(contract.deleted_when or "")), *judged):
        if name in contract.columns and contract.columns[name].mask == "hash":
            return f"{name} is hashed, so no gate, latest_by or deleted_when can go by its values; use another column"
    if (column := contract.columns.get(contract.latest_by or "")) and pa.types.is_nested(column.dtype):
        return f"latest_by names {contract.latest_by}, which is nested"
    return _mistake_in_rule(contract, folder) if contract.deleted_when else None


def _mistake_in_rule(contract: TableContract, folder: Path) -> str | None:
    import duckdb

    columns = pa.schema({name: column.dtype for name, column in contract.columns.items()})
    try:
        rule = delete_rule(contract.deleted_when or "")
        if not contract.states_columns:
            return None
        with connect(folder) as sql:
            sql.register("stream", columns.empty_table())
            sql.sql(f"FROM stream WHERE {rule}")  # which refuses aggregates
            (kind,) = sql.sql(f"SELECT {rule} FROM stream").types
    except duckdb.Error as error:
        return f"deleted_when is not a condition on its columns ({str(error).splitlines()[0]})"
    return None if str(kind) == "BOOLEAN" else "deleted_when must be true or false for a row, as in `op = 'D'`"


def resemble_snapshots(samples: Sequence[Sample], contract: TableContract) -> bool:
    """Whether the last two files begin with mostly the same keys, or without a key the same rows."""
    if len(samples) < 2 or contract.applies_changes:
        return False
    found = []
    for sample in samples[-2:]:
        table = sample.table
        key = [place for place, header in enumerate(table.column_names) if fold(header) in contract.key]
        table = table.select(key) if key else table
        head = table.slice(0, _COMPARED_CELLS // max(table.num_columns, 1))
        found.append(set(map(repr, zip(*(column.to_pylist() for column in head.columns), strict=True))))
    shared = len(found[0] & found[1])
    return shared > 1 and 2 * shared >= max(map(len, found))


def _of_source(table: TableContract, units: Sequence[Unit]) -> Policies:
    """How increments, database tables and replies about a parent are written, where no flag or contract says.

    `units` are those that the table has accepted, and then those that it is offered. The last one decides.
    """
    replacing = Policies(on_changed_file="replace")
    if units and units[-1].is_increment:
        return Policies(on_duplicate="replace")
    if units and units[-1].parent:
        return Policies(on_changed_file="append", on_duplicate="replace") if table.key else replacing
    if not units or not units[-1].from_database:
        return Policies()
    fetched = [unit for unit in units if unit.from_database]
    if table.key and (table.history or len({unit.sha256 for unit in fetched}) > 1):
        return Policies(mode="snapshot")
    if len(fetched) > 1 and fetched[-2].is_increment:
        return Policies(mode="overwrite")
    return replacing
