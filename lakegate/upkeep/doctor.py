"""What `lakegate doctor` tries: a project's settings, store, catalog and cluster, each as a load would use it."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pyiceberg.types import TimeType

from lakegate.commit.ledger import Ledger
from lakegate.errors import LakegateError
from lakegate.gates.results import counted
from lakegate.lake.failures import explained
from lakegate.lake.partition_names import clashing
from lakegate.lake.secrets import redact
from lakegate.lake.settings import SETTINGS_FILE, expand
from lakegate.lake.store import is_local
from lakegate.lake.workspace import Workspace
from lakegate.load.cluster import open_cluster
from lakegate.migration.data_files import unreadable_by_spark
from lakegate.proof.inventory import ledgered_tables

_WORKER_SECONDS = 5


@dataclass(frozen=True)
class Diagnosis:
    check: str
    status: Literal["ok", "warning", "fault", "skipped"]
    message: str


def check_up(project: Path | None) -> Iterator[Diagnosis]:
    try:
        with explained():
            workspace = Workspace.open(project)
    except LakegateError as error:
        yield Diagnosis("settings", "fault", redact(str(error)))
        return
    yield _run("settings", _settings, workspace)
    yield from (Diagnosis("settings", "warning", warning) for warning in _warnings(workspace))
    yield (contracts := _run("contracts", _contracts, workspace))
    yield (store := _run("store", _store, workspace))
    if store.status == "ok":
        yield _run("staging", _staging, workspace)
    yield (catalog := _run("catalog", _catalog, workspace))
    if store.status == catalog.status == contracts.status == "ok":
        try:
            with explained():
                yield from (Diagnosis("tables", "warning", warning) for warning in _tables(workspace))
        except LakegateError as error:
            yield Diagnosis("tables", "fault", redact(str(error)))
    if store.status == "ok" or not workspace.settings.cluster.scheduler:
        yield _run("cluster", _cluster, workspace)
    else:
        yield Diagnosis("cluster", "skipped", "Its workers are checked against the store, so mend that first.")


def _run(name: str, check: Callable[[Workspace], str], workspace: Workspace) -> Diagnosis:
    try:
        with explained():
            return Diagnosis(name, "ok", redact(check(workspace)))
    except LakegateError as error:
        return Diagnosis(name, "fault", redact(str(error)))


def _settings(workspace: Workspace) -> str:
    if not workspace.folder.exists():
        raise LakegateError(f"{workspace.folder} does not exist. Correct --project, or make it with `lakegate init`.")
    expand(workspace.settings.webhook or "", workspace.environment)
    files = [name for name in (SETTINGS_FILE, ".env") if (workspace.folder / name).exists()]
    return f"{' and '.join(files) or 'the defaults'} in {workspace.folder}, as user {workspace.user}"


def _warnings(workspace: Workspace) -> Iterator[str]:
    store, catalog, written = workspace.store, workspace.catalog, workspace.settings.catalog
    if store.local and store.s3.endpoint:
        yield "An S3 endpoint is set, but the lake is on this disk. To move it there, set storage.url to s3://BUCKET."
    if store.local and not catalog.file:
        yield "The catalog is shared, but the store is a folder. Others need it at the same path; else set storage.url."
    if catalog.file and not store.local:
        yield "The store is shared, but the catalog is a file here, so others see no tables. Set catalog.uri."
    password = (written.uri or "").partition("://")[2].rpartition("@")[0].partition(":")[2]
    for name, value in (("uri", password), ("token", written.token), ("credential", written.credential)):
        if value and "${" not in value:
            yield f"catalog.{name} holds a secret. Put it in .env, and write ${{NAME}} in {SETTINGS_FILE}."


def _contracts(workspace: Workspace) -> str:
    names, mistakes = workspace.datasets.names(), []
    for name in names:
        try:
            workspace.datasets.get(name)
        except LakegateError as error:
            mistakes.append(str(error))
    if mistakes:
        raise LakegateError("\n".join(mistakes))
    return f"{len(names)} in order" if names else "none yet; `lakegate load SOURCE` drafts one"


def _probe_folder(workspace: Workspace) -> str:
    """Where to try a write: beside a dataset's files if there is one, since the keys may reach no further."""
    name = f".doctor-{uuid.uuid4().hex}"
    if not workspace.store.local:
        for dataset in workspace.datasets.names():
            with suppress(LakegateError):
                return workspace.home(workspace.datasets.get(dataset)).url(name)
    return workspace.store.url(name)


def _store(workspace: Workspace) -> str:
    store = workspace.store
    if store.local:
        nearest = next(path for path in (Path(store.root), *Path(store.root).parents) if path.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise LakegateError(f"{nearest} is not a folder that you may write to. Set storage.url to one that is.")
        return f"{store.root} {'can be written' if nearest == Path(store.root) else 'will be made by the first load'}"
    folder, content = _probe_folder(workspace), uuid.uuid4().bytes
    store.write(f"{folder}/probe", content)
    try:
        if store.read(f"{folder}/probe") != content:
            raise LakegateError(f"{store.root} does not give back what was written. Check storage.endpoint.")
    finally:
        store.remove(folder)
    return f"{store.root} at {store.s3.endpoint or 'its provider'}: wrote, read, listed and removed a file"


def _staging(workspace: Workspace) -> str:
    staging = workspace.staging
    if is_local(staging) and Path(staging).is_file():
        raise LakegateError(f"{staging} is a file. Set staging to a folder or an s3:// address.")
    return staging if workspace.store.exists(staging) else f"{staging}, where nothing has arrived yet"


def _catalog(workspace: Workspace) -> str:
    catalog = workspace.catalog
    if catalog.absent:
        return f"SQLite at {catalog.shown} will be made by the first load"
    tables = catalog.identifiers()
    for identifier in tables[:1]:  # reading one shows that the catalog and the store belong together
        _ = Ledger.of(workspace.store, catalog.table(identifier)).commit
    private = f"; `my` is {catalog.names.user}'s own" if catalog.names.user else ""
    return f"{catalog.kind} at {catalog.shown}, with {counted(len(tables), 'table')}{private}"


def _tables(workspace: Workspace) -> Iterator[str]:
    """What keeps other engines from reading the tables of the project's datasets."""
    catalog = workspace.catalog
    for dataset in workspace.datasets.all():
        for table in ledgered_tables(catalog, dataset.namespace):
            if parts := unreadable_by_spark(catalog.store, table.table.schema(), table.live.parts):
                yield (
                    f"Spark cannot read the booleans in {counted(len(parts), 'data file')} of {table.identifier}. "
                    f"`lakegate maintain {dataset.name}` writes them again."
                )
            if workspace.settings.delete_files == "never" and table.live.has_deletes:
                yield f"{table.identifier} still has delete files. `lakegate maintain {dataset.name}` applies them."
            schema = table.table.schema()
            if fields := clashing(table.table.specs().values(), schema):
                remedy = f"`lakegate maintain {dataset.name}` renames it" if catalog.is_sql else "Use a new table"
                yield f"Spark cannot open {table.identifier} for its old partition field {fields[0].name}. {remedy}."
            if times := [name for name in schema.column_names if schema.find_type(name) == TimeType()]:
                yield (
                    f"Spark has no type for the times in {table.identifier} ({', '.join(times)}). For Spark to read "
                    f"the table, change `time` to `string` in {dataset.shown_path}, and load it."
                )


def _cluster(workspace: Workspace) -> str:
    if not (address := workspace.scheduler):
        return "none; loads run on this machine's cores"
    patience = min(workspace.settings.cluster.patience, _WORKER_SECONDS)
    with open_cluster(address, patience, workspace.store, _probe_folder(workspace)) as (_, threads):
        return f"Dask at {address}: {counted(len(threads), 'worker')} with {counted(sum(threads), 'thread')}"
