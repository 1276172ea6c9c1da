"""The second stage: which files go where, and what a sample says about their columns."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from pyiceberg.table import Table

from lakegate.commit.ledger import Ledger
from lakegate.commit.live import LiveFiles
from lakegate.commit.modes.register import mode_of
from lakegate.commit.rivals import Seen
from lakegate.commit.steps import Offer, Step
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import PartitionField, Policies, TableContract, history_name
from lakegate.contracts.names import fold
from lakegate.errors import LakegateError, UsageError
from lakegate.load.delivery import Delivery
from lakegate.load.describing import table_plan
from lakegate.load.drafting import drafted_layout, is_undrafted, spread, start_draft, with_table_columns, without_key
from lakegate.load.following import chosen_policies, history_of, require_sound, resemble_snapshots
from lakegate.load.intake import Intake, selected_tables, take_in
from lakegate.load.mapped_intake import take_in_mapped
from lakegate.load.masking import mask_key, remasked
from lakegate.load.report import Plan
from lakegate.load.request import LoadRequest
from lakegate.load.table_load import TableLoad
from lakegate.readers.chunks import DeclaredTable
from lakegate.sources.default_policies import default_policies
from lakegate.sources.discovery import Candidate, Container
from lakegate.sources.opening import Opener, Sample
from lakegate.sources.units import Unit


@dataclass(frozen=True)
class PlannedLoad:
    delivery: Delivery
    load_id: str
    intake: Intake
    tables: Sequence[TableLoad]
    plan: Plan

    @property
    def dataset(self) -> Dataset:
        return self.delivery.feed.dataset

    @property
    def seen(self) -> Seen:
        return {one.identifier: one.live.table for load in self.tables for one in (load, load.history) if one}


def plan_load(
    delivery: Delivery, load_id: str, committed: Collection[str] = (), ledgers: Mapping[str, Ledger] | None = None
) -> PlannedLoad:
    """`committed` are the tables that this load finished before a rival made it plan again.

    Given `ledgers`, it plans from those alone, as if the catalog had no tables.
    """
    delivery.observer.stage("plan")
    workspace, request, feed, dataset = delivery.workspace, delivery.request, delivery.feed, delivery.feed.dataset

    @cache
    def current(name: str) -> tuple[Table | None, Ledger]:
        if ledgers is not None:
            return None, ledgers.get(name) or Ledger(workspace.store)
        table = workspace.catalog.table(dataset.identifier(name))
        return table, Ledger.of(workspace.store, table)

    intake = (take_in_mapped if feed.mappers else take_in)(delivery, lambda name: current(name)[1])
    intake.pass_over_dropped(dataset, request.table)
    wanted = selected_tables(feed, request) or (dataset.contract.tables if feed.own or request.reload else ())
    # A one-off archive or workbook also concerns the tables that an earlier version of it fed.
    others = dataset.contract.tables if intake.containers and not request.table else ()
    names = dict.fromkeys([*(name for name in dataset.contract.tables if name in (wanted or others)), *intake.offered])
    tables = [_plan_table(delivery, intake, name, current) for name in names]
    tables = [load for load in tables if wanted or load.steps]
    _check_flags(request, tables)
    notes = []
    if undecided := [c.unit.shown for offered in intake.offered.values() for c in offered if c.undecided_date]:
        notes.append(
            f"The date in {undecided[0]} could be day-first or month-first, so it is not used. Set path_date_order in "
            f"{dataset.shown_path}."
        )
    target = workspace.catalog.warehouse.removeprefix("file://")
    shown = list(map(table_plan, tables))
    plan = Plan(dataset.namespace, feed.shown_source, target, shown, intake.passed_over, notes, request.dry_run)
    return PlannedLoad(delivery, load_id, intake, [load for load in tables if load.name not in committed], plan)


def _plan_table(
    delivery: Delivery, intake: Intake, name: str, current: Callable[[str], tuple[Table | None, Ledger]]
) -> TableLoad:
    table, ledger = current(name)
    request, dataset, bronze = delivery.request, delivery.feed.dataset, delivery.bronze
    if ledger.commit and ledger.commit.history_of:
        raise LakegateError(
            f"{dataset.identifier(name)} is the history of {ledger.commit.history_of}, so no file is loaded into it. "
            f"Give the files to a table of another name, with `files` in {dataset.shown_path}."
        )
    stated = dataset.contract.tables.get(name)
    if stated is None and ledger.commit:  # the contract is lost, but the table remembers its own
        stated = ledger.contract
    contract = with_table_columns(
        stated or delivery.listing.drafts.get(name) or TableContract(files=intake.patterns.get(name, ())), table, ledger
    )
    drafting = is_undrafted(contract, table)
    given = [*(e.unit for e in ledger.entries if e.accepted), *(c.unit for c in intake.offered.get(name, ()))]
    policies = chosen_policies(request, dataset, name, contract, default_policies(contract, given))
    require_sound(dataset, name, contract, policies, bronze.folder, keyed_yet=not drafting)
    offered = intake.offered.get(name, [])
    declared = intake.declared.get(name) or _declared_for(offered, intake)
    expected = expected_headers(contract)
    expected = [fold(column.name) for column in (declared.columns if declared else ())] if drafting else expected
    opener = Opener(bronze.folder, contract.reader, tuple(expected), intake.mappers, bool(contract.masks))
    if not contract.history and remasked(contract, ledger) and current(history_name(name))[1].path:
        raise LakegateError(
            f"{dataset.identifier(history_name(name))} would keep its values as they are. Set `history: true` for "
            f"{name} in {dataset.shown_path} to have it masked too, or remove it with `lakegate drop`."
        )
    key = None
    if any(column.mask == "hash" for column in contract.columns.values()):
        masked = (current(other)[1] for other, one in {**dataset.contract.tables, name: contract}.items() if one.masks)
        key = mask_key(delivery.workspace.environment, dataset, masked)

    def sample_of(unit: Unit) -> Sample:
        return bronze.sample(opener, unit)

    def decide(dated: bool) -> list[Step]:
        offer = _offer(delivery, offered, intake.containers, opener, policies, dated)
        offer = replace(offer, in_sequence=bool(contract.deleted_when and not contract.latest_by))
        return mode_of(policies).steps(ledger.entries, offer)

    may_be_dated = drafting and mode_of(policies).partitions_by_date and all(c.unit.date for c in offered)
    steps = decide(contract.dated_by_path or may_be_dated)
    if request.dates and name not in request.undated:  # the offered files are of these dates; the held may not be
        steps = [step for step in steps if step.action not in ("reload", "absent") or request.covers(step.unit)]
    steps = [step for step in steps if step.unit.date not in request.held_back]
    units = [step.unit for step in steps if step.reads]
    samples = list(map(sample_of, spread(units)))

    required = request.key or (declared.key if declared else ()) or (stated and stated.key)
    if declared is None and samples:  # one file's own key says nothing about several files together
        declared = samples[0].notes.declared if len(units) == 1 else without_key(samples[0].notes.declared)
    draft = start_draft(contract, declared, request.key, table, ledger, samples, sample_of)
    if drafting and samples:
        contract = drafted_layout(contract, draft, units, declared, request)
        steps = steps if contract.dated_by_path or not units[0].date else decide(dated=False)
        contract = contract.model_copy(update={"mode": policies.mode}) if policies.mode == "snapshot" else contract
        drafted = contract.model_copy(update={"columns": draft.contracts()})
        require_sound(dataset, name, drafted, policies, bronze.folder, keyed_yet=True)
    return TableLoad(
        dataset=dataset,
        name=name,
        contract=contract,
        policies=policies,
        live=LiveFiles(table),
        ledger=ledger,
        steps=steps,
        opener=opener,
        draft=draft,
        mask_key=key,
        declared=declared,
        required=contract.key if required else (),
        sample=samples[0] if samples else None,
        history_table=history_of(dataset, name, *current(history_name(name))) if contract.history else None,
        resembles_snapshots=table is None and policies.mode == "append" and resemble_snapshots(samples, contract),
    )


def expected_headers(contract: TableContract) -> list[str]:
    return [fold(column.header or name) for name, column in contract.columns.items() if not column.sparse]


def _offer(
    delivery: Delivery,
    candidates: Sequence[Candidate],
    containers: Sequence[Container],
    opener: Opener,
    policies: Policies,
    dated: bool,
) -> Offer:
    """Only a table that is `dated` by its paths records the dates of its units."""
    request, bronze = delivery.request, delivery.bronze
    if not dated:
        candidates = [replace(c, unit=c.unit._replace(date=None)) if c.unit.date else c for c in candidates]
        containers = [replace(c, unit=c.unit._replace(date=None)) if c.unit.date else c for c in containers]
    return Offer(
        candidates=candidates,
        containers=containers,
        same_rows=lambda old, new: len(set(bronze.examine(Opener.digest, opener, [old, new]))) == 1,
        read_at=bronze.read_at,
        on_changed_file=policies.on_changed_file or "fail",
        reloads=request.reloads,
        drops=request.drops,
        skip=request.skip,
        automatic=request.automatic,
        session=request.session,
        keep_copies=request.keep_copies,
        newer_wins=policies.on_duplicate == "replace",
        chosen_on_duplicate=None if request.automatic or request.session else request.policies.on_duplicate,
    )


def _declared_for(offered: list[Candidate], intake: Intake) -> DeclaredTable | None:
    names = (name for candidate in offered[:1] for name in reversed(candidate.names))
    return next((intake.declared[name] for name in names if name in intake.declared), None)


def _check_flags(request: LoadRequest, tables: Sequence[TableLoad]) -> None:
    """A flag that no table took would otherwise be lost in silence."""
    partitions = [PartitionField.parse(text).column for text in request.partition_by]
    for flag, wanted, taken in (
        ("--key", request.key, [load.contract.key for load in tables]),
        ("--partition-by", partitions, [tuple(f.column for f in load.contract.partition_fields) for load in tables]),
    ):
        if wanted and tables and all(load.draft.named(wanted) != own for load, own in zip(tables, taken, strict=True)):
            load = tables[0]
            columns = ", ".join(column.name for column in load.draft.columns())
            remedy = f"Its columns are {columns}." if load.drafting else f"Edit {load.dataset.shown_path} to change it."
            problem = "has no such column" if load.drafting else "has its contract already"
            raise UsageError(f"{flag} {','.join(wanted)}: {load.identifier} {problem}. {remedy}")
