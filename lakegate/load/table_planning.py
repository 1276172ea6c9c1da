"""Plans one table's share of a load: its contract, what to do with each unit, and what to read again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from pyiceberg.table import Table

from lakegate.commit.column_edits import ColumnEdits
from lakegate.commit.deciding import decide
from lakegate.commit.entries import Entry
from lakegate.commit.former import listed_records
from lakegate.commit.ledger import Ledger
from lakegate.commit.modes.base import updating_settings
from lakegate.commit.modes.register import mode_of
from lakegate.commit.reading import has_todays_reader, with_reader_defaults, yielding_to_reader
from lakegate.commit.rereading import Present, Rereading, rereading
from lakegate.commit.scopes import by_name, correcting, scope_of, superseding
from lakegate.commit.steps import Offer, Step
from lakegate.contracts.files import Dataset
from lakegate.contracts.mistakes import validating
from lakegate.contracts.model import Policies, TableContract, history_name
from lakegate.contracts.names import SOURCE_DATE, fold
from lakegate.contracts.reader_settings import DateOrder
from lakegate.errors import FaultyFile, LakegateError
from lakegate.faults import Fault
from lakegate.load.dating import awaited_its_dates, redated, undated
from lakegate.load.drafting import drafted_layout, is_undrafted, with_table_columns
from lakegate.load.following import chosen_flags, require_sound, standing_policies
from lakegate.load.intake import Intake
from lakegate.load.open_dataset import OpenDataset, expected_headers
from lakegate.load.request import LoadRequest, policies_for
from lakegate.load.senders import recaptured, with_captured
from lakegate.load.shaped_columns import without_unpivoted
from lakegate.load.supply import Supply
from lakegate.load.table_load import TableLoad, has_followed, settling
from lakegate.readers.chunks import DeclaredTable
from lakegate.readers.formats import FORMATS
from lakegate.sources.discovery import Candidate
from lakegate.sources.kinds import kind_of
from lakegate.sources.opening import Opener
from lakegate.sources.units import Unit


def plan_table(supply: Supply, opened: OpenDataset, intake: Intake, name: str) -> TableLoad:
    request, dataset, (table, ledger) = supply.request, opened.dataset, opened.current(name)
    stated, offered = _stated_contract(dataset, name, ledger), tuple(intake.offered.get(name, ()))
    unstated = supply.listing.drafts.get(name) or TableContract(files=intake.patterns.get(name, ()))
    contract = supply.listing.completed(stated or unstated, (candidate.unit.location for candidate in offered))
    offered = tuple(with_captured(offered, contract))
    offered = tuple(sorted(offered, key=lambda one: by_name(one.unit))) if contract.scope else offered
    units = [candidate.unit for candidate in offered]
    contract = completed(dataset, name, contract, (table, ledger), units)
    drafting, flags = is_undrafted(contract, table), chosen_flags(request, dataset, name, contract)
    policies = policies_for(flags, standing := standing_policies(dataset, contract, ledger, units))
    require_sound(dataset, name, contract, policies, opened.bronze.folder, keyed_yet=not drafting)
    mode = mode_of(policies)
    if mode.accumulates and awaited_its_dates(contract, ledger, units, intake.date_order):
        contract = contract.model_copy(update={"partition_by": (SOURCE_DATE,)})

    names = (name, *(reversed(offered[0].names) if offered else ()))
    declared = next(filter(None, map(intake.declared.get, names)), None)
    headers = [fold(column.name) for column in (declared.columns if declared else ())]
    opener = opened.opener(contract, headers if drafting else None)
    offer = _offer(supply, intake, offered, opener, policies, contract)
    entries = _entries_under(contract, ledger, intake.date_order)

    def steps_if(dated: bool) -> list[Step]:
        steps = decide(entries, offer if dated else undated(offer), mode)
        steps = [step for step in steps if request.bounds.wants(step.unit, name, is_held=step.action == "absent")]
        steps = [step for step in steps if step.unit.file not in supply.not_taken]
        _require_scopes(dataset, name, contract, steps)
        if contract.scope and mode.accumulates and policies.on_changed_file != "append":
            return superseding(steps, entries, contract, is_edited=contract.scope != ledger.contract.scope)
        return correcting(steps, entries, intake.corrections) if mode.accumulates and intake.corrections else steps

    def reloads(entry: Entry) -> bool:
        return bool(request.reload and entry.unit.matches(request.reload)) and request.bounds.wants(
            entry.unit, name, True
        )

    may_be_dated = drafting and not mode.delivers_whole and all(unit.date for unit in units)
    held = HeldTable(opened, name, contract, standing, flags, entries, steps_if(contract.needs_dates or may_be_dated))
    load = held.planned(reloads, opener, declared, request.new.key)
    load = replace(load, discards_edits=request.discard_edits)
    if drafting and contract.key and load.samples and not load.draft.columns() and len(load.samples) == len(load.reads):
        intake.passed_over += [(step.unit.shown, "it has no records, and so shows no columns") for step in load.reads]
        return replace(load, steps=[], history_table=None)
    if drafting and load.samples:
        load = _as_new_table(load, request)
        if not load.contract.needs_dates and load.reads[0].unit.date:
            load = replace(load, steps=steps_if(dated=False))
    return load


def plan_held(opened: OpenDataset, name: str, drops: Callable[[Entry], bool] = lambda entry: False) -> TableLoad:
    """What follows from the contract, and from dropping some files, where no source is asked."""
    dataset, (table, ledger) = opened.dataset, opened.current(name)
    contract = completed(dataset, name, _stated_contract(dataset, name, ledger) or TableContract(), (table, ledger))
    standing = standing_policies(dataset, contract, ledger, ())
    require_sound(dataset, name, contract, standing, opened.bronze.folder, keyed_yet=True)
    entries = _entries_under(contract, ledger, dataset.contract.path_date_order)
    steps = [Step(e.unit, "dropped", e.slot, retires=(e,)) for e in entries if e.accepted and drops(e)]
    return HeldTable(opened, name, contract, standing, Policies(), entries, steps).planned()


def _require_scopes(dataset: Dataset, name: str, contract: TableContract, steps: Sequence[Step]) -> None:
    faults = []
    for unit in (step.unit for step in steps if contract.scope and step.reads):
        if None in (scope := scope_of(unit, contract.scope)):
            lacking = contract.scope[scope.index(None)]
            rule = f"its path does not give the {lacking} that it speaks for, which is in the `scope` of {name}."
            remedy = f"Name the file like the others, or put {{{lacking}}} into `files` in {dataset.shown_path}."
            faults.append(Fault(unit.shown, rule, remedy=remedy, wanted=f"a file name that gives the {lacking}"))
    if faults:
        raise FaultyFile(*faults)


def completed(
    dataset: Dataset, name: str, stated: TableContract, found: tuple[Table | None, Ledger], units: Sequence[Unit] = ()
) -> TableContract:
    """With the columns that the table has and keeps. `units` are those that it is offered."""
    contract = with_table_columns(stated, *found)
    contract = without_unpivoted(dataset, name, contract, chain(units, (entry.unit for entry in found[1].entries)))
    if contract.names_in_rules and contract.columns.keys() != stated.columns.keys():
        remedy = "A column that leaves the contract stays in the table; `lakegate drop --column` removes it."
        with validating(f"{dataset.shown_path}: tables.{name}", remedy, error=LakegateError):
            TableContract.model_validate(contract.model_dump(exclude_defaults=True))
    return contract


def _entries_under(contract: TableContract, ledger: Ledger, order: DateOrder | None) -> Sequence[Entry]:
    entries = redated(ledger, order) if contract.needs_dates else ledger.entries
    return with_reader_defaults(recaptured(entries, contract), ColumnEdits(ledger.contract, contract).moved_to_reader)


@dataclass(frozen=True)
class HeldTable:
    """A table's ledger, and the steps for the units that it is offered."""

    opened: OpenDataset
    name: str
    contract: TableContract
    standing: Policies
    flags: Policies
    entries: Sequence[Entry]
    steps: Sequence[Step]
    parent: TableLoad | None = None

    def planned(
        self,
        reloads: Callable[[Entry], bool] = lambda entry: False,
        opener: Opener | None = None,
        declared: DeclaredTable | None = None,
        key: Sequence[str] = (),
    ) -> TableLoad:
        opened, contract, (_, ledger) = self.opened, self.contract, (found := self.opened.current(self.name))
        policies, history = policies_for(self.flags, self.standing), self._history_table()
        mode, order = mode_of(policies), opened.dataset.contract.path_date_order
        starts_history = history is not None and not has_followed(history[1], ledger)
        present = Present(contract, mode.delivers_whole, settling(self.standing), order, starts_history)
        answer = Rereading()
        if not mode.replaces_everything(contract, self.steps):
            answer = rereading(ledger, self.entries, present, reloads)
        self._require_reshapable(ledger, answer)
        retiring = {entry.number for step in self.steps for entry in step.retires}
        afresh = {*answer.asked, *answer.edited} - retiring
        is_unopposed = all(entry.intact for entry in self.entries if entry.counts)
        before = [
            self._settled(
                entry,
                present.whole,
                answer.chooses_again or (entry.number in afresh and not entry.on_duplicate),
                is_unopposed,
            )
            for entry in self.entries
        ]
        steps = [*(Step(e.unit, "reload", e.slot, retires=(e,)) for e in before if e.number in afresh), *self.steps]

        def is_read_as_today(step: Step) -> bool:
            entry = step.retires[0] if step.action == "reload" else None
            entry = entry or (step.resumes if self.parent else None)
            is_asked = entry and entry.number in answer.asked and not self.parent
            return bool(not entry or is_asked or has_todays_reader(entry, contract))

        units = [step.unit for step in steps if step.reads and is_read_as_today(step)]
        reloads_all = bool(answer.asked) and all(e.number in answer.asked or e.number in retiring for e in ledger.held)
        how: dict[str, Any] = {"opener": opener, "declared": declared, "key": key, "parent": self.parent}
        how["settled"] = [entry for entry in before if entry.accepted and entry.number not in answer.asked]
        draft = opened.draft(self.name, contract, found, units, reloads_all=reloads_all, **how)
        masked = (name for name, table in opened.dataset.contract.tables.items() if table.masks)
        opened.mask_key(contract, (opened.current(name)[1] for name in masked))
        return TableLoad(
            **vars(draft),
            policies=policies,
            flags=self.flags,
            delete_files=opened.workspace.settings.delete_files,
            before=before,
            steps=steps,
            planned_rereading=answer,
            history_table=history,
            masks_forerunner=bool(
                contract.masks and not found[0] and listed_records(opened.bronze.home, "ledger").get(self.name)
            ),
        )

    def _settled(self, entry: Entry, whole: bool, competes_again: bool, is_unopposed: bool) -> Entry:
        """The entry under today's mode and, if its rows compete again or no row has ever lost, today's policy.

        A flag holds for its load for good, and reaches no other file that has a policy.
        """
        if whole and (entry.stands or entry.state in ("copy", "unchanged")) and not entry.unit.is_increment:
            entry = entry._replace(whole=True)
        if not ((competes_again or is_unopposed) and entry.counts and self.contract.key):
            return entry
        if updating_settings(self.contract) and not entry.whole and entry.on_duplicate == "skip":
            return entry._replace(on_duplicate="replace")
        policy = entry.on_duplicate if entry.by_flag else settling(self.standing) or entry.on_duplicate
        if not policy and competes_again and settling(self.flags):
            return entry._replace(on_duplicate=settling(self.flags), by_flag=True)
        return entry if policy == entry.on_duplicate else entry._replace(on_duplicate=policy)

    def _require_reshapable(self, ledger: Ledger, answer: Rereading) -> None:
        """Which of a file's rows have gone for good is known only for the rows that it made then."""
        if not (answer and ledger.contract.unpivot and ledger.contract.unpivot != self.contract.unpivot):
            return
        for entry in (entry for entry in self.entries if entry.rows_held and not entry.intact):
            if entry.overwritten or (entry.unit.is_increment and not self.contract.key):
                raise LakegateError(
                    f"{self.opened.dataset.identifier(self.name)} has only some rows of {entry.unit.shown}, and with "
                    "another `unpivot` nobody can tell which. Undo the edit, or drop that file first."
                )

    def _history_table(self) -> tuple[Table | None, Ledger] | None:
        """The table that is to keep the history, having checked that it has no other use."""
        opened, dataset, name = self.opened, self.opened.dataset, history_name(self.name)
        if not self.contract.history:
            if (
                ColumnEdits(opened.current(self.name)[1].contract, self.contract).remasked
                and opened.current(name)[1].path
            ):
                raise LakegateError(
                    f"{dataset.identifier(name)} would keep its values as they are. Set `history: true` for "
                    f"{self.name} in {dataset.shown_path} to have it masked too, or remove it with `lakegate drop`."
                )
            return None
        table, ledger = opened.current(name)
        if table is not None and table.metadata.snapshots and not any(c.history_of for _, c in ledger.history()):
            raise LakegateError(
                f"{dataset.identifier(name)} exists, and is not the history of {self.name}. Drop or rename it, or "
                f"remove `history` from {self.name} in {dataset.shown_path}."
            )
        return table, ledger


def _as_new_table(load: TableLoad, request: LoadRequest) -> TableLoad:
    """With the key, partitioning and mode that its flags and first files give it."""
    contract, opener, declared = load.contract, load.opener, load.declared
    drafted = contract.model_copy(update={"columns": load.draft.contracts()})
    # Every file is read by the columns that the first ones showed, as `verify` and later loads will read it.
    if all(FORMATS[sample.unit.format].has_header for sample in load.samples):
        comments = tuple(filter(None, (column.description for column in (declared.columns if declared else ()))))
        columns = opener.known_columns or tuple(expected_headers(drafted))
        opener = replace(opener, known_columns=columns, known_comments=comments)
    contract = drafted_layout(contract, load.draft, [step.unit for step in load.reads], declared, request)
    if load.mode.delivers_whole:
        contract = contract.model_copy(update={"mode": load.policies.mode})
    with_columns = contract.model_copy(update={"columns": drafted.columns})
    require_sound(load.dataset, load.name, with_columns, load.policies, opener.folder, keyed_yet=True)
    return replace(load, contract=contract, opener=opener)


def _stated_contract(dataset: Dataset, name: str, ledger: Ledger) -> TableContract | None:
    """Where the dataset's contract has lost a table, the table remembers its own."""
    if ledger.commit and ledger.commit.history_of:
        raise LakegateError(
            f"{dataset.identifier(name)} is the history of {ledger.commit.history_of}, so no file is loaded into it. "
            f"Give the files to a table of another name, with `files` in {dataset.shown_path}."
        )
    stated = dataset.contract.tables.get(name)
    if parent := (stated and stated.parent) or ledger.contract.parent:
        raise LakegateError(
            f"{dataset.identifier(name)} is made of the lists of {parent.table}, so no file is loaded into it. "
            f"Give the files to {parent.table}, or to a table of another name."
        )
    if stated:
        return yielding_to_reader(stated, ledger.contract)
    return ledger.contract if ledger.commit else None


def _is_named(supply: Supply, offered: Sequence[Candidate], unit: Unit) -> bool:
    """By its very name after --reload, or as the load's source. An archive does not name its members."""
    request = supply.request
    if request.names_after_reload(unit):
        return True
    is_source = request.source is not None and supply.listing.lone and not kind_of(supply.feed.source).fetched
    return is_source and len(offered) == 1 and not (request.caller.unattended or request.caller.automatic)


def _offer(
    supply: Supply,
    intake: Intake,
    offered: Sequence[Candidate],
    opener: Opener,
    policies: Policies,
    contract: TableContract,
) -> Offer:
    request, bronze = supply.request, supply.bronze
    return Offer(
        candidates=offered,
        containers=intake.containers,
        same_rows=lambda old, new: len(set(bronze.examine(Opener.digest, opener, [old, new]))) == 1,
        read_at=bronze.read_at,
        policies=policies,
        skip=request.skip,
        names=partial(_is_named, supply, offered),
        wants_after_all=request.names_after_reload,
        insists=not request.caller.automatic,
        finds_namesakes=not request.caller.session,
        keep_copies=request.caller.keep_copies,
        in_sequence=bool(contract.deleted_when and not contract.latest_by),
        chosen_on_duplicate=None
        if request.caller.automatic or request.caller.session
        else request.policies.on_duplicate,
    )
