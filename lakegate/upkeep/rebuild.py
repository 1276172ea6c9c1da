"""Makes the catalog's entries and the tables again from bronze, the contracts and the records."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from pyiceberg.exceptions import ValidationError
from pyiceberg.manifest import ManifestContent
from pyiceberg.table import Table

from lakegate.commit.entries import READING_RULES, Commit
from lakegate.commit.journal import PROGRESS_LOG, Journal
from lakegate.commit.ledger import Ledger
from lakegate.commit.live import LiveFiles
from lakegate.commit.rivals import unrivalled
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError, StaleCommit, UsageError
from lakegate.gates.results import counted
from lakegate.lake.catalog import undropped
from lakegate.lake.failures import explained
from lakegate.lake.layout import WORKERS_FOLDER, DatasetHome
from lakegate.lake.store import plain
from lakegate.lake.workspace import Workspace
from lakegate.load.views import Displayed
from lakegate.proof.from_bronze import FromBronze, rows_from_bronze
from lakegate.proof.inventory import LedgeredTable, identifiers_in
from lakegate.upkeep.last_commits import LastCommit, last_commits
from lakegate.upkeep.revisions import Revisions, despite_rivals
from lakegate.upkeep.targets import has_foreign_rows

Condition = Literal["present", "missing", "damaged", "elsewhere"]
_COPIED_AT_ONCE = 200


@dataclass(frozen=True)
class TableRebuild:
    identifier: str
    condition: Condition
    """What the catalog has now. A table that is present gets a new snapshot; any other is created anew."""
    load_id: str
    files: int
    rows: int


@dataclass(frozen=True, repr=False)
class Rebuild(Displayed):
    target: str
    copied_from: Sequence[str]
    tables: Sequence[TableRebuild]
    warnings: Sequence[str]
    done: bool = False
    errors: Sequence[str] = ()
    """Each commit that is left out, though it may have been made."""

    @property
    def success(self) -> bool:
        return not self.errors


@dataclass(frozen=True)
class _Work(FromBronze):
    identifier: str
    commit: Commit
    condition: Condition


@explained()
def rebuild(
    workspace: Workspace,
    name: str | None = None,
    origin: str | None = None,
    confirm: Callable[[Rebuild], bool] = lambda plan: True,
) -> Rebuild:
    """Rebuilds one dataset or all of them. The ledgers stay as they are, so history and rollback go on working."""
    datasets = [workspace.datasets.named(name)] if name else workspace.datasets.all()
    formers = [_former_home(workspace, workspace.home(dataset), origin) for dataset in datasets]
    tables, warnings, errors = [], [], []
    for dataset, former in zip(datasets, formers, strict=True):
        work, notes, doubts = _plan(workspace, dataset, former or workspace.home(dataset))
        for one in (one for one in work if one.commit.dropped != "table"):
            files, rows = len(one.ledger.held), rows_from_bronze(one.ledger)
            tables.append(TableRebuild(dataset.identifier(one.name), one.condition, one.commit.load_id, files, rows))
        warnings += notes
        errors += doubts
    if not tables and not any(last_commits(workspace.home(dataset))[0] for dataset in datasets):
        raise UsageError(
            f"{workspace.store.root} has no records of {name or 'the datasets in ' + str(workspace.folder)}, so there "
            "is nothing to rebuild from. If the lake was in another store, name that with --from."
        )
    copied = sorted({former.store.root for former in formers if former})
    plan = Rebuild(workspace.catalog.warehouse.removeprefix("file://"), copied, tables, warnings, errors=errors)
    if not confirm(plan):
        return plan
    later = []
    for dataset, former in zip(datasets, formers, strict=True):
        if former:
            _copy_home(former, workspace.home(dataset))
        later += despite_rivals(partial(_rebuild, workspace, dataset.name))
    return replace(plan, warnings=[*warnings, *dict.fromkeys(later)], done=True)


def _plan(workspace: Workspace, dataset: Dataset, home: DatasetHome) -> tuple[list[_Work], list[str], list[str]]:
    """The work, the warnings and the errors."""
    (found, warnings), work, errors = last_commits(home), [], []
    known = identifiers_in(workspace.catalog, dataset.namespace, dropped=True)
    names = {undropped(identifier).rpartition(".")[2]: identifier for identifier in known}
    for name in sorted(found.keys() | names.keys()):
        identifier = names.get(name) or dataset.identifier(name)
        ledger, doubtful = found.get(name) or LastCommit(Ledger(home.store))
        condition, table = _examine(workspace, identifier)
        if doubtful and not table:
            errors.append(
                f"The records show that the {doubtful.kind} {doubtful.load_id} did not finish, or else their end is "
                f"lost. What it did to {identifier} is left out. Make it again."
            )
        if table and (own := Ledger.of(home.store, table)).commit:
            if has_foreign_rows(LedgeredTable(identifier, table, own, own.commit)):
                raise LakegateError(
                    f"Another program changed the rows of {identifier}, and bronze does not have those changes. "
                    "Nothing was rebuilt. Undo them, or rebuild into another catalog, which leaves this table as it is."
                )
            ledger = own if not ledger.commit or own.commit.at >= ledger.commit.at else ledger
        elif table and ledger.commit:
            raise LakegateError(f"{identifier} is another program's table now. Rename it, and run this again.")
        if (commit := ledger.commit) and (commit.kind, commit.part or commit.dropped) != ("purge", "table"):
            work.append(_Work(workspace, dataset, name, ledger, table, identifier, commit, condition))
            warnings += _unrecorded(identifier, ledger, commit)
    return work, warnings, errors


def _examine(workspace: Workspace, identifier: str) -> tuple[Condition, Table | None]:
    """A catalog or store that fails to answer is an error, and no reason to replace a table."""
    catalog = workspace.catalog
    try:
        table = catalog.table(identifier)
        live = LiveFiles(table)
        for manifest in live.manifests:
            live.entries(manifest)
    except (LakegateError, FileNotFoundError, ValueError, EOFError, ValidationError):
        return "damaged", None
    if table is None:
        return "missing", None
    inside = catalog.kind == "REST" or plain(table.location()).startswith(f"{plain(catalog.warehouse)}/")
    return "present" if inside else "elsewhere", table


def _unrecorded(identifier: str, ledger: Ledger, commit: Commit) -> Iterator[str]:
    if (foreign := commit.rows_total - rows_from_bronze(ledger)) > 0:
        yield f"{identifier} had {counted(foreign, 'row')} from another program, which bronze does not have."
    if old := sum(entry.reading_rules < READING_RULES for entry in ledger.held):
        yield (
            f"An earlier lakegate read {counted(old, 'file')} of {identifier}, and its ledger has no digest of their "
            "values. They are read by today's rules; `lakegate verify --manifest` with an old receipt shows any change."
        )


def _rebuild(workspace: Workspace, name: str) -> list[str]:
    """Every table is read from bronze before the first one is touched."""
    dataset, catalog = workspace.datasets.get(name), workspace.catalog
    work, _, _ = _plan(workspace, dataset, home := workspace.home(dataset))
    ledgers, made = {one.name: one.ledger for one in work}, []
    with Revisions(workspace, dataset) as revisions:
        for one in work:
            try:
                made.append(one.remake(revisions.folder, ledgers))
            except LakegateError as error:
                problem = f"{one.identifier} cannot be rebuilt: {str(error).rstrip('.')}."
                raise LakegateError(f"{problem}\nNo table of {dataset.namespace} was changed.") from None
        seen = {one.identifier: one.table for one in work if one.condition != "damaged"}
        revisions.enter_context(unrivalled(workspace, dataset, seen))
        if any(_examine(workspace, one.identifier)[0] != one.condition for one in work if one.condition == "damaged"):
            raise StaleCommit(name)
        for one, (definition, parts) in zip(work, made, strict=True):
            if one.condition in ("damaged", "elsewhere"):
                # Without the catalog's entry, only this line says which record is the table's last.
                Journal(home, dataset, one.commit.load_id, workspace.user).revised(one.name, "rebuilding", one.commit)
                catalog.drop(one.identifier)
            live = LiveFiles(one.table if one.condition == "present" else None)
            pending = revisions.begin(one.identifier, live, definition)
            assert one.ledger.path
            removed = live.urls(ManifestContent.DATA)  # not by its parts, since a delete file may be lost
            pending.prepare(pending.adopt(parts), removed, one.ledger.path, one.commit.load_id, edited=False)
        return revisions.commit(contract=None)


def _former_home(workspace: Workspace, home: DatasetHome, origin: str | None) -> DatasetHome | None:
    """Where to copy from, if the store lacks the dataset: `origin`, or else the project's own `lake` folder."""
    former = replace(home, store=replace(home.store, root=workspace.locate(origin or "lake")))
    if origin and not former.store.exists(former.store.root):
        raise UsageError(f"--from {origin}: there is no such folder. Name the storage.url that the lake had.")
    there, here = (one.store.size(one.url(PROGRESS_LOG)) is not None for one in (former, home))
    return former if there and not here else None


def _copy_home(former: DatasetHome, home: DatasetHome) -> None:
    """The progress log goes last, so a copy that was interrupted is taken up again."""
    store, old = home.store, plain(former.url(""))
    present = {url: details["size"] for url, details in store.find(home.url(""))}
    sizes = {url.removeprefix(old): details["size"] for url, details in former.store.find(old)}
    names = [name for name, size in sizes.items() if present.get(home.url(name)) != size]
    names = [name for name in names if name != PROGRESS_LOG and not name.startswith(WORKERS_FOLDER)]
    batches = [names[start : start + _COPIED_AT_ONCE] for start in range(0, len(names), _COPIED_AT_ONCE)]
    for batch in (*batches, [PROGRESS_LOG]):
        (store.copy if store.local else store.place)([(former.url(name), home.url(name)) for name in batch])
