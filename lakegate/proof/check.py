"""Runs a contract's gates on the rows that the tables hold, and tries a proposed contract. It writes nothing."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakegate.commit.column_edits import ColumnEdits
from lakegate.commit.entries import Counts, Entry
from lakegate.commit.held_lines import keep_survivors, strike_rejected
from lakegate.commit.live import LiveFiles
from lakegate.commit.reading import ReadWith
from lakegate.contracts.files import Dataset
from lakegate.contracts.gate_specs import OF_SILENCE, NullRate, Unique
from lakegate.contracts.model import Contract, TableContract
from lakegate.contracts.names import SOURCE_FILE, SOURCE_ITEM, SOURCE_ROW, SOURCE_SHA256
from lakegate.contracts.yaml_files import parse_yaml, read_yaml_text
from lakegate.errors import LakegateError, UsageError
from lakegate.gates.register import gates_of
from lakegate.gates.results import GateResult
from lakegate.gates.rows import Evidence, RowQueries, Rows
from lakegate.gates.silence import overdue
from lakegate.interrupts import interruptible
from lakegate.lake.failures import explained
from lakegate.lake.parts import read_part
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.load.alerts import Webhook, alerting_of_contracts
from lakegate.load.judging import judge_trial
from lakegate.load.open_dataset import open_dataset
from lakegate.load.planning import PlannedCommit
from lakegate.load.request import LoadRequest, Observer
from lakegate.load.rows import StagedFiles
from lakegate.load.run import run_load
from lakegate.load.senders import recaptured
from lakegate.load.table_planning import completed, plan_held
from lakegate.load.views import Displayed
from lakegate.proof.comparing import Example, compare
from lakegate.proof.from_bronze import FromBronze, rows_from_bronze
from lakegate.proof.inventory import LedgeredTable, ledgered, ledgered_tables
from lakegate.readers.formats import MAPPED

_OF_A_DELIVERY = {"changed_files", "schema_drift", "duplicates", "row_count_change", "deletions"}
"""These compare a delivery with what came before it, and say nothing about rows at rest."""
_KEY = "key"


@dataclass(frozen=True)
class TableVerdict:
    identifier: str
    rows: int
    gates: Sequence[GateResult] = ()
    rejected: int = 0
    """The held rows that the proposed contract would reject; `changed` are those that it would give other values."""
    changed: int = 0
    removed: int = 0
    """Those that its `where`, its `unpivot` or its rules for snapshots or change files would take out."""
    added: int = 0
    """The rows that its `where` or `unpivot` would bring."""
    columns: Mapping[str, int] = field(default_factory=dict)
    schema_changes: Sequence[str] = ()
    examples: Sequence[Example] = ()
    reasons: Sequence[str] = ()
    """Why some of the rows would be rejected."""
    error: str | None = None
    from_source: bool = False
    """The table is not loaded, so these are the rows of the source's files."""

    @property
    def success(self) -> bool:
        gates_pass = all(gate.passed or gate.severity == "warn" for gate in self.gates)
        return gates_pass and not (self.rejected or self.changed or self.removed or self.added or self.error)


@dataclass(frozen=True, repr=False)
class CheckReport(Displayed):
    success: bool
    contract: str | None
    tables: Sequence[TableVerdict]
    warnings: Sequence[str]

    def __bool__(self) -> bool:
        return self.success


@explained()
def check(workspace: Workspace, name: str | None = None, contract: Path | None = None) -> CheckReport:
    """Checks one dataset or all of them. A proposed `contract` stands in for the dataset's own."""
    with alerting_of_contracts(workspace):
        named = () if contract else [workspace.datasets.named(name)] if name else workspace.datasets.all()
    if not (datasets := [_proposed(workspace, name, contract)] if contract else named):
        raise UsageError(f"{workspace.folder} has no datasets to check. Make one with `lakegate load SOURCE`.")
    verdicts, warnings = [], []
    for dataset in datasets:
        tables = ledgered_tables(workspace.catalog, dataset.namespace)
        stated = [table for table in tables if table.name in dataset.contract.tables]
        verdicts += (own := _check(workspace, dataset, stated, rereads=contract is not None))
        if not contract:
            gates = {table.name: verdict.gates for table, verdict in zip(stated, own, strict=True)}
            Webhook(workspace, dataset.name).tell_of_silence(dataset, gates)
        warnings += [note for table in stated for note in overdue(dataset, table.name, table.ledger)]
        unloaded = sorted(dataset.contract.tables.keys() - {table.name for table in tables})
        if contract and (unloaded or not dataset.contract.tables):
            verdicts += _on_the_source(workspace, dataset, unloaded)
        else:
            warnings += [f"{dataset.identifier(name)} is not loaded yet, so it was not checked." for name in unloaded]
        warnings += [
            f"{table.identifier} is not in {dataset.shown_path}, so it was not checked."
            for table in tables
            if table not in stated and not table.commit.history_of
        ]
    return CheckReport(all(one.success for one in verdicts), str(contract) if contract else None, verdicts, warnings)


def silence_of(workspace: Workspace, dataset: Dataset) -> dict[str, Sequence[GateResult]]:
    """The results of each table's gates on what has not come."""
    tables = dataset.contract.tables.items()
    titles = {name: [gate.title for gate in table.gates if gate.check in OF_SILENCE] for name, table in tables}
    return run_on_held_rows(workspace, dataset, titles)


@interruptible()
def run_on_held_rows(
    workspace: Workspace, dataset: Dataset, titles: Mapping[str, Collection[str]]
) -> dict[str, Sequence[GateResult]]:
    """The results of these gates of each table, by the names that a load gives them. No other gate reads rows."""

    def narrowed(table: TableContract, wanted: Collection[str]) -> TableContract:
        optional = {name: one.model_copy(update={"required": False}) for name, one in table.columns.items()}
        settings = {
            "gates": tuple(gate for gate in table.gates if gate.title in wanted),
            "key": table.key if "duplicates" in wanted else (),
            "columns": table.columns if "nulls" in wanted else optional,
        }
        return table.model_copy(update=settings)

    stated = {name: narrowed(table, titles.get(name, ())) for name, table in dataset.contract.tables.items()}
    dataset = replace(dataset, contract=dataset.contract.model_copy(update={"tables": stated}))
    tables, results = ledgered(workspace.catalog, map(dataset.identifier, titles)), dict[str, Sequence[GateResult]]()
    for table, verdict in zip(tables, _check(workspace, dataset, tables, False), strict=True):
        gates = [replace(gate, name="duplicates") if gate.name == _KEY else gate for gate in verdict.gates]
        results[table.name] = [gate for gate in gates if gate.name in (*titles[table.name], "schema_drift")]
    return results


def _proposed(workspace: Workspace, name: str | None, path: Path) -> Dataset:
    if not path.is_file():
        raise UsageError(f"--contract {path}: there is no such file. Check the path.")
    names = workspace.datasets.names()
    if not (name := name or (path.stem if path.stem in names else None)) and len(names) != 1:
        raise UsageError(f"Name the dataset that {path} is for. Datasets: {', '.join(names) or 'none yet'}.")
    dataset, text = workspace.datasets.named(name or names[0]), read_yaml_text(path) or ""
    contract = parse_yaml(Contract, text, path)
    if contract.tenant != dataset.contract.tenant:
        raise UsageError(f"{path} has the tenant {contract.tenant}, but the tables are in {dataset.namespace}.")
    return Dataset(dataset.name, contract, path.resolve(), text)


def _on_the_source(workspace: Workspace, dataset: Dataset, names: Sequence[str]) -> list[TableVerdict]:
    """Tables that hold nothing yet are tried with the files that a load would give them."""
    request = LoadRequest.of(dataset=dataset.name, contract=dataset.contract, only=tuple(names), dry_run=True)
    report = run_load(workspace, request)
    tried = {table.identifier: table for table in report.tables if table.gates and table.files}
    verdicts = [TableVerdict(name, table.rows_read, table.gates, from_source=True) for name, table in tried.items()]
    cause = report.errors[0] if report.errors and not report.tables else "the source has no file for it."
    untried = [
        one for one in list(map(dataset.identifier, names)) or [dataset.namespace] * (not tried) if one not in tried
    ]
    return verdicts + [TableVerdict(one, 0, error=f"It is not loaded, and cannot be tried: {cause}") for one in untried]


def _check(
    workspace: Workspace, dataset: Dataset, tables: Sequence[LedgeredTable], rereads: bool
) -> list[TableVerdict]:
    """All tables are read before any gate runs, since one table's gate may look at another's rows."""
    rows, verdicts = {}, {}
    with scratch_folder() as folder:
        for table in tables:
            live = table.live
            held, verdict = Rows(live.schema, live.parts.copy), TableVerdict(table.identifier, live.rows)
            try:
                if rereads:
                    held, verdict = _under_proposal(workspace, dataset, table, held, folder)
                rows[table.identifier] = held
            except LakegateError as error:
                verdict = replace(verdict, error=str(error))
            verdicts[table.name] = verdict
        for table in (table for table in tables if table.identifier in rows):
            gates = _run_gates(workspace, dataset, table, rows, folder)
            verdicts[table.name] = replace(verdicts[table.name], gates=gates)
    return list(verdicts.values())


def _run_gates(
    workspace: Workspace, dataset: Dataset, table: LedgeredTable, tables: Mapping[str, Rows], folder: Path
) -> list[GateResult]:
    """Judges all held rows as if one load brought them. The rows in `tables` stand in for those in the lake."""

    def other(identifier: str) -> Rows | None:
        live = LiveFiles(None if identifier in tables else workspace.catalog.table(identifier))
        return Rows(live.schema, live.parts.copy) if live.table else tables.get(identifier)

    rows, contract = tables[table.identifier], dataset.contract.tables[table.name]
    gates = [gate for gate in contract.gates if gate.check not in _OF_A_DELIVERY]
    gates += [Unique(check="unique", name=_KEY, columns=contract.key)] if contract.key else []
    counted = {name for name, column in contract.columns.items() if column.required}
    counted |= {gate.column for gate in gates if isinstance(gate, NullRate)}
    if lacking := sorted(counted.union(*(gate.subjects for gate in gates)) - set(rows.schema.names)):
        summary = f"{table.identifier} has no column {lacking[0]} yet, so its gates cannot run."
        return [GateResult("schema_drift", False, summary, remedy=f"Run `lakegate load {dataset.name}` first.")]
    nulls: Counter[str] = Counter()
    for part in rows.parts() if counted else ():
        for found in read_part(workspace.store, part, list(map(rows.schema.field, counted))):
            nulls.update({name: found[name].null_count for name in counted})
    total = sum(part.rows for part in rows.parts())
    queries, counts = RowQueries(workspace.store, folder, rows, rows, other), Counts(total, total)
    evidence = Evidence(dataset, table.name, contract, table.ledger, queries, table.ledger.held, counts, total, nulls)
    evidence = replace(evidence, is_at_rest=True)
    # The size of a delivery is judged by the last one, and rejected rows by the files that are held.
    last = next((c.counts for _, c in table.ledger.standing() if c.files and not c.reloaded), Counts())
    read, rejected = (sum(getattr(e, f"rows_{name}") for e in table.ledger.held) for name in ("read", "rejected"))
    delivered = last.rows_read - last.rows_rejected
    special = {
        "row_count": replace(evidence, counts=last, rows_staged=last.rows_written, delivered=(delivered,)),
        "rejected_rows": replace(evidence, counts=Counts(read, rows_rejected=rejected)),
    }
    checks = {gate.title: gate.check for gate in gates}
    return [
        gate(special.get(checks.get(title, title), evidence))
        for title, gate in gates_of(contract.model_copy(update={"gates": gates}), evidence.policies).items()
        if title not in _OF_A_DELIVERY
    ]


def _under_proposal(
    workspace: Workspace, dataset: Dataset, table: LedgeredTable, held: Rows, folder: Path
) -> tuple[Rows, TableVerdict]:
    """The held rows as bronze gives them under the proposed contract, and how they differ."""
    entries, stated = table.ledger.held, dataset.contract.tables[table.name]
    entries = [
        entry for entry in recaptured(entries, stated) if entry.rows_held or (table.contract.where and entry.intact)
    ]
    contract = completed(dataset, table.name, stated, (table.table, table.ledger))
    edits = ColumnEdits(table.contract, contract)
    if unmasked := [name for name, (old, _) in edits.remasked.items() if old.mask]:
        raise LakegateError(f"Every row would change, since the mask of {', '.join(unmasked)} does.")
    store = workspace.store
    source = FromBronze(workspace, dataset, table.name, table.ledger, table.table, as_proposed=True)
    root = dataset.contract.tables[dataset.contract.root_of(table.name)]

    def as_today(entry: Entry) -> Entry:
        shown = {"conventions": ReadWith.of(entry, root).conventions}
        return entry._replace(read_with=ReadWith.today(root, entry.unit).model_copy(update=shown).text)

    with source.staged(contract, list(map(as_today, entries))) as staged:
        chooses = bool(edits.choosing_rows or stated.parent)
        thinned = [e for e in entries if e.rows_held != e.rows_read and not (chooses and e.intact)]
        keep_survivors(rows := staged.rows, table.row_set(table.live), thinned, with_left_out=bool(edits.choosing_rows))
        if chooses and not edits.is_reshaped:
            strike_rejected(rows, entries)
        proposed = Rows(rows.layout.schema, source.moved(rows.parts_left(str(folder)), folder).copy)
        has_items = SOURCE_ITEM in (*held.schema.names, *proposed.schema.names)
        identity = (SOURCE_FILE, SOURCE_ROW, SOURCE_SHA256, *[SOURCE_ITEM] * has_items)
        difference = compare(store, held, proposed, identity, folder, contract)
        # No contract has a say in the rows of other programs.
        lost = difference.removed - max(0, table.live.rows - rows_from_bronze(table.ledger))
        more_rejected = sum(
            now.rows_rejected - was.rows_rejected for now, was in zip(staged.entries, entries, strict=True)
        )
        rejected = max(0, min(lost, more_rejected)) if chooses else lost
        verdict = TableVerdict(
            table.identifier,
            table.live.rows,
            rejected=rejected,
            removed=lost - rejected,
            added=difference.added if chooses else 0,
            changed=difference.changed,
            columns=difference.columns,
            schema_changes=difference.schema_changes,
            examples=[example for example in difference.examples if example.change == "changed"],
            reasons=list(_reasons(staged, difference.examples)) if rejected else [],
        )
    if difference.removed or stated.parent:
        return proposed, verdict
    maps = any(entry.unit.format == MAPPED for entry in entries)
    with open_dataset(workspace, dataset, maps=maps, writes=False) as opened:
        if not (load := plan_held(opened, table.name)).rereading.chooses_again:
            return proposed, verdict
        (judged,) = judge_trial(PlannedCommit(opened, Observer(), "trial", [load])).tables
        chosen = compare(store, held, judged.result, stated.key, folder, stated)
    return proposed, replace(verdict, changed=max(verdict.changed, chosen.changed), removed=chosen.removed)


def _reasons(staged: StagedFiles, examples: Sequence[Example]) -> Iterator[str]:
    for example in (example for example in examples if example.change == "removed"):
        file, line, sha256, *_ = example.key.values()
        for entry in (entry for entry in staged.entries if entry.lineage == (file, sha256)):
            wanted = (pc.field("file") == file) & (pc.field("line") == line)
            found = [reason for path in entry.rejects for reason in pq.read_table(path, filters=wanted)["reason"]]
            yield f"{file}, line {line}: {found[0] if found else 'it would not be read as a row'}"
