"""Plans the tables that are made of another's lists. Each reads the files that its parent reads, and no others."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from lakegate.commit.earlier_rules import read_by_earlier_rules
from lakegate.commit.entries import Entry
from lakegate.commit.ledger import Ledger
from lakegate.commit.reading import ReadWith
from lakegate.commit.steps import Step
from lakegate.contracts.model import Policies, TableContract
from lakegate.contracts.names import SOURCE_DATE
from lakegate.errors import LakegateError
from lakegate.load.open_dataset import OpenDataset
from lakegate.load.request import policies_for
from lakegate.load.table_load import TableLoad
from lakegate.load.table_planning import HeldTable, completed


def with_lists(opened: OpenDataset, loads: Sequence[TableLoad]) -> list[TableLoad]:
    """Each of the loads, followed by those of the tables below it."""

    def family(load: TableLoad) -> Iterator[TableLoad]:
        yield load
        for name, table in opened.dataset.contract.tables.items():
            if table.parent and table.parent.table == load.name:
                yield from family(_plan_list(opened, name, load))

    for load in (load for load in loads if load.edits.remasked):
        _require_all_follow(opened, load)
    return [one for load in loads for one in family(load)]


def _plan_list(opened: OpenDataset, name: str, parent: TableLoad) -> TableLoad:
    dataset, (table, ledger) = opened.dataset, opened.current(name)
    if ledger.commit and not ledger.contract.parent:
        raise LakegateError(
            f"{dataset.identifier(name)} has rows of its own, so it cannot be given a `parent`. Drop it first, or give "
            f"the list's table another name in {dataset.shown_path}."
        )
    contract = parent.handing_down(completed(dataset, name, dataset.contract.tables[name], (table, ledger)), ledger)
    if table is None and parent.contract.dated_by_path and not contract.partition_by:
        contract = contract.model_copy(update={"partition_by": (SOURCE_DATE,)})
    if contract.needs_dates and not parent.root.contract.needs_dates and parent.reads:
        raise LakegateError(
            f"{dataset.identifier(name)} needs {SOURCE_DATE}, which {parent.root.name} does not have. Add it to that "
            f"table's `partition_by` in {dataset.shown_path}."
        )
    given = parent.new_entries("", opened.bronze.read_at)
    retired = {entry.number for step in parent.steps for entry in step.retires}
    after = sorted([*(entry for entry in parent.before if entry.number not in retired), *given], key=lambda e: e.number)
    theirs, read = {e.lineage: e for e in after if e.counts}, {e.lineage for e in given if e.state == "held"}
    entries = [
        _mirroring(e, theirs[e.lineage], parent) if e.counts and e.lineage in theirs else e for e in ledger.entries
    ]
    steps = [*_leaving(entries, theirs, parent), *_arriving(ledger, theirs, read, parent, contract)]
    is_behind = not _has_followed(ledger, contract, parent)

    def reloads(entry: Entry) -> bool:
        return entry.lineage in theirs and (is_behind or entry.lineage in read)

    on_drift = policies_for(parent.flags, contract, parent.policies).on_drift
    policies = Policies(mode="append", on_changed_file="replace", on_drift=on_drift, on_duplicate="fail")
    load = HeldTable(opened, name, contract, policies, Policies(), entries, steps, parent).planned(reloads)
    return replace(load, discards_edits=parent.discards_edits)


def _mirroring(own: Entry, theirs: Entry, parent: TableLoad) -> Entry:
    """With the date and the reader settings that the parent has for the file."""
    like = ReadWith.of(theirs, parent.contract)
    read_with = ReadWith.of(own, parent.contract).model_copy(
        update={"reader": like.reader, "conventions": like.conventions}
    )
    return own._replace(unit=theirs.unit._replace(bookmark=""), read_with=read_with.text)


def _leaving(entries: Sequence[Entry], theirs: dict[tuple[str, str], Entry], parent: TableLoad) -> Iterator[Step]:
    dropped = {step.retires[0].lineage for step in parent.steps if step.action == "dropped"} - theirs.keys()
    for entry in entries:
        if entry.accepted and entry.lineage in dropped:
            yield Step(entry.unit, "dropped", entry.slot, retires=(entry,))
        elif entry.counts and entry.lineage not in theirs:
            yield Step(entry.unit, "seen", entry.slot, retires=(entry,))


def _arriving(
    ledger: Ledger,
    theirs: dict[tuple[str, str], Entry],
    read: set[tuple[str, str]],
    parent: TableLoad,
    contract: TableContract,
) -> Iterator[Step]:
    """A file that has no row in the parent may get one back, unless an overwrite took them."""
    own, numbers = {entry.lineage for entry in ledger.entries if entry.counts}, count(ledger.next_number)
    for lineage, entry in theirs.items():
        if lineage in own or (entry.overwritten and not entry.rows_held and lineage not in read):
            continue
        if lineage not in read and read_by_earlier_rules([entry]):
            raise LakegateError(
                f"An earlier lakegate loaded {entry.unit.shown}, so its lists may not line up with the rows of "
                f"{parent.identifier}. Run `lakegate load {parent.dataset.name} --reload` once."
            )
        new = Entry(next(numbers), entry.unit, entry.label, entry.slot, "", "held", read_at=entry.read_at)
        new = _mirroring(new._replace(read_with=ReadWith.today(contract).text), entry, parent)
        yield Step(new.unit, "load", new.slot, resumes=new)


def _has_followed(ledger: Ledger, contract: TableContract, parent: TableLoad) -> bool:
    """Whether its rows are those of the parent as it stands, with the same list and the same key."""

    def last_change(of: Ledger) -> str | None:
        return next((one.path for one, commit in of.standing() if not commit.column), None)

    if not (commit := ledger.commit):
        return True
    is_alike = ledger.contract.parent == contract.parent and set(commit.inherited) == set(parent.handed_down)
    return is_alike and last_change(Ledger(ledger.store, commit.parent_ledger)) == last_change(parent.ledger)


def _require_all_follow(opened: OpenDataset, load: TableLoad) -> None:
    """A mask does not reach a list's table that the contract no longer has."""
    for name, ledger in opened.ledgers().items():
        is_stray = ledger.commit and ledger.commit.dropped != "table" and name not in opened.dataset.contract.tables
        if is_stray and ledger.contract.parent and ledger.contract.parent.table == load.name:
            raise LakegateError(
                f"{opened.dataset.identifier(name)} would keep its values as they are. Put it back into "
                f"{opened.dataset.shown_path} to have it masked too, or remove it with `lakegate drop`."
            )
