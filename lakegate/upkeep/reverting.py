"""What a rollback does to a contract and to a ledger."""

from collections.abc import Mapping

from pydantic import ValidationError

from lakegate.contracts.files import Dataset
from lakegate.contracts.model import ColumnContract, Contract, TableContract
from lakegate.errors import LakegateError
from lakegate.ledger.entries import Entry
from lakegate.ledger.storage import Ledger


def reverted_contract(dataset: Dataset, targets: Mapping[str, Ledger]) -> Contract:
    """Columns and layout go back, or the next load would bring the tables forward again. Other settings stay."""
    tables = dict(dataset.contract.tables)
    for name, target in targets.items():
        if target.commit and name in tables:
            tables[name] = _reverted(tables[name], TableContract.model_validate(target.commit.contract))
            try:
                TableContract.model_validate(tables[name].model_dump(exclude_defaults=True))
            except ValidationError as error:
                problem = error.errors()[0]["msg"].removeprefix("Value error, ")
                raise LakegateError(
                    f"After this rollback a gate of {name} in {dataset.shown_path} would be wrong: {problem}. "
                    "Nothing was rolled back. Remove that gate, then run this again."
                ) from None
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
    """The last version of each file that came after the target, so that sensors and schedules pass over it."""

    def place(entry: Entry) -> tuple[str, ...]:
        return entry.unit.location, *entry.unit.place

    kept = {place(entry): entry.unit.sha256 for entry in target.entries}
    latest = {place(entry): entry for entry in now.entries}
    later = [entry for where, entry in latest.items() if kept.get(where) != entry.unit.sha256]
    first = max(now.next_number, target.next_number)
    return [
        entry._replace(number=first + offset, state="undone", rows_held=0, rejects=())
        for offset, entry in enumerate(later)
    ]
