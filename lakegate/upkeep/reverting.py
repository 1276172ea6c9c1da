"""What a rollback does to a contract and to a ledger."""

from collections.abc import Collection, Sequence

from lakegate.commit.entries import Entry
from lakegate.commit.ledger import Ledger
from lakegate.contracts.columns import ColumnContract
from lakegate.contracts.files import Dataset
from lakegate.contracts.mistakes import validating
from lakegate.contracts.model import Contract, TableContract
from lakegate.errors import LakegateError
from lakegate.proof.inventory import LedgeredTable
from lakegate.upkeep.selection import with_companions


def reverted_contract(dataset: Dataset, targets: Sequence[tuple[LedgeredTable, Ledger]]) -> Contract:
    """Columns and layout go back, or the next load would bring the tables forward again. Other settings stay."""
    tables, dropped = dict(dataset.contract.tables), dict(dataset.contract.dropped)
    for table, target in targets:
        name = table.name
        giver, taker = (tables, dropped) if target.commit and target.commit.dropped == "table" else (dropped, tables)
        if name in giver:
            taker[name] = giver.pop(name)
        if target.commit and name in tables:
            drops = (commit.dropped or "" for _, commit in table.ledger.standing() if commit.kind == "drop")
            unmasked = {column for fact in drops for column in with_companions(fact.partition("column ")[2])}
            tables[name] = _reverted(tables[name], target.contract, unmasked)
            where = f"After this rollback a gate of {name} in {dataset.shown_path} would be wrong"
            remedy = "Nothing was rolled back. Remove that gate, then run this again."
            with validating(where, remedy, error=LakegateError):
                TableContract.model_validate(tables[name].model_dump(exclude_defaults=True))
    return dataset.contract.model_copy(update={"tables": tables, "dropped": dropped})


def _reverted(now: TableContract, then: TableContract, unmasked: Collection[str]) -> TableContract:
    """A mask stays, or the next load would store plain values. Only those that `drop` set are `unmasked`."""
    masked = {name: column for name, column in now.columns.items() if column.mask and name not in unmasked}

    def column(name: str, old: ColumnContract) -> ColumnContract:
        new = now.columns.get(name)
        # Only people write these.
        return old.model_copy(update={"description": new.description, "aliases": new.aliases}) if new else old

    columns = {name: column(name, old) for name, old in then.columns.items()} | masked
    key = then.key if any(name in now.columns and name not in columns for name in now.key) else now.key
    layout = {"key": key, "partition_by": then.partition_by, "sort_by": then.sort_by}
    return now.model_copy(update={"columns": columns, **layout})


def undone_entries(now: Ledger, target: Ledger) -> list[Entry]:
    """Each version of a file that the rollback takes back, so that sensors and schedules pass over it."""
    shared = {(entry.number, entry.unit) for entry in target.entries}
    standing, restored = _last_given(now), {_version(entry) for entry in _last_given(target)}
    later = {
        _version(entry): entry
        for entry in now.entries
        if ((entry.number, entry.unit) not in shared or entry in standing) and _version(entry) not in restored
    }
    first = max(now.next_number, target.next_number)
    return [
        entry._replace(number=first + offset, state="undone", rows_held=0, rejects=())
        for offset, entry in enumerate(sorted(later.values(), key=lambda entry: entry.number))
    ]


def _version(entry: Entry) -> tuple[str, ...]:
    return entry.unit.location, *entry.unit.place, entry.unit.sha256


def _last_given(ledger: Ledger) -> set[Entry]:
    given = (entry for entry in ledger.entries if entry.accepted)
    return set({(entry.unit.location, entry.unit.place): entry for entry in given}.values())
