"""The files that a load is offered, and the temporary folder that holds their copies."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from lakegate.engine.request import LoadRequest
from lakegate.engine.subject import Subject, find_subject, list_files
from lakegate.lake.scratch import scratch_folder
from lakegate.readers.formats import format_for
from lakegate.sources.listing import Listing
from lakegate.sources.paths import split_name
from lakegate.sources.vault import Vault
from lakegate.workspace import Workspace

_SLOW_IMPORTS = ("lakegate.engine.stages", "lakegate.lake.sql_catalog")


@dataclass(frozen=True)
class Delivery:
    subject: Subject
    listing: Listing
    vault: Vault

    def listed_for(self, subject: Subject) -> bool:
        """Not so once a rival's first load has named another source: the files then have other locations."""
        then, now = self.subject.dataset, subject.dataset
        return (then.namespace, then.contract.source) == (now.namespace, now.contract.source)


@contextmanager
def open_delivery(workspace: Workspace, request: LoadRequest) -> Iterator[Delivery]:
    subject = find_subject(workspace, request)
    # Beside a local lake, files are renamed into it and not copied again.
    beside = Path(workspace.store.root) if workspace.store.local else None
    parent = beside and next(folder for folder in (beside, *beside.parents) if folder.exists())
    if not request.dry_run:
        workspace.folder.mkdir(parents=True, exist_ok=True)
    with scratch_folder(None if request.dry_run else parent) as folder:
        vault = Vault(workspace.home(subject.dataset), folder)
        delivery = Delivery(subject, list_files(workspace, subject, request, folder), vault)
        if subject.dataset.text is None and not (request.dates or subject.mappers):
            _hash_while_importing(delivery)
        yield delivery


def _hash_while_importing(delivery: Delivery) -> None:
    """A first load needs every data file whatever the catalog says, so hashing need not wait for its libraries."""
    files = [file for file in delivery.listing.files if format_for(split_name(file.name)[1])]
    with ThreadPoolExecutor(1) as pool:
        imports = pool.submit(list, map(import_module, _SLOW_IMPORTS))
        delivery.vault.fingerprint(files)
    imports.result()
