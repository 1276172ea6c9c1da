"""What a rollback does to a contract and to a ledger."""

from collections.abc import Mapping

from lakegate.commit.entries import Entry
from lakegate.commit.ledger import Ledger
from lakegate.contracts.files import Dataset
from lakegate.contracts.mistakes import validating
from lakegate.contracts.model import ColumnContract, Contract, TableContract
from lakegate.errors import LakegateError


def reverted_contract(dataset: Dataset, targets: Mapping[str, Ledger]) -> Contract:
    """Columns and layout go back, or the next load would bring the tables forward again. Other settings stay."""
    tables = dict(dataset.contract.tables)
    for name, target in targets.items():
        if target.commit and name in tables:
            tables[name] = _reverted(tables[name], TableContract.model_validate(target.commit.contract))
            where = f"After this rollback a gate of {name} in {dataset.shown_path} would be wrong"
            remedy = "Nothing was rolled back. Remove that gate, then run this again."
            with validating(where, remedy, error=LakegateError):
                TableContract.model_validate(tables[name].model_dump(exclude_defaults=True))
    return dataset.contract.model_copy(update={"tables": tables})


def _reverted(now: TableContract, then: TableContract) -> TableContract:
    def column(name: str, old: ColumnContract) -> ColumnContract:
        new = now.columns.get(name)
        # Only people write these.
        return old.model_copy(update={"description": new.description, "aliases": new.aliases}) if new else old

    columns = {name: column(name, old) for name, old in then.columns.items()}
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
    given = (entry for entry in ledger.entries if entry.state not in ("declined", "undone"))
    return set({(entry.unit.location, entry.unit.place): entry for entry in given}.values())
