"""Compares a dataset's sources, bronze and tables with its ledgers, and with a receipt. It writes nothing."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from lakegate.commit.journal import logged_events
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import history_name
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.failures import explained
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.proof.files import check_bronze, check_sources
from lakegate.proof.findings import Finding, Verification, VerifyReport
from lakegate.proof.inventory import LedgeredTable, UnreadableTable, identifiers_in, ledgered, read_current
from lakegate.proof.receipt import Receipt, TableReceipt, differences, read_receipt, receipt_path, table_receipt
from lakegate.proof.tables import TableCheck
from lakegate.sources.bronze import Bronze


@explained()
def verify(
    workspace: Workspace, dataset: str | None = None, manifest: Path | None = None, quick: bool = False
) -> VerifyReport:
    """Verifies one dataset, the dataset of `manifest`, or all. Unless `quick`, every row is compared with bronze."""
    receipt = read_receipt(manifest) if manifest else None
    name = workspace.datasets.name_for(dataset) if dataset else receipt and receipt.dataset
    datasets = [workspace.datasets.get(name)] if name else workspace.datasets.all()
    if not datasets:
        raise UsageError(f"{workspace.folder} has no datasets to verify. Make one with `lakegate load SOURCE`.")
    results = [_verify(workspace, found, receipt, quick) for found in datasets]
    return VerifyReport(all(result.success for result in results), results)


def _verify(workspace: Workspace, dataset: Dataset, receipt: Receipt | None, quick: bool) -> Verification:
    catalog, home = workspace.catalog, workspace.home(dataset)
    tables: list[LedgeredTable] = []
    unreadable: dict[str, Finding] = {}

    @contextmanager
    def noting_failure(identifier: str) -> Iterator[None]:
        try:
            yield
        except LakegateError as error:
            problem = (error.problem if isinstance(error, UnreadableTable) else str(error)).rstrip(".")
            unreadable[identifier.rpartition(".")[2]] = Finding("table", identifier, problem)

    for identifier in identifiers_in(catalog, dataset.namespace, dropped=True):
        with noting_failure(identifier):
            for table in ledgered(catalog, [identifier]):
                _ = table.ledger.entries  # read here, where a damaged ledger becomes a finding
                tables.append(table)
    with scratch_folder() as folder, ThreadPoolExecutor(1) as pool:
        fed = [table for table in tables if not table.commit.parent]
        checking = pool.submit(check_bronze, Bronze(home, folder), fed)
        sources, findings = check_sources(workspace, dataset, fed, Bronze(home, folder), checking.result)
    bronze = checking.result()
    tables = [table for table in tables if table.identifier == table.shown]
    checks, ours, own_receipt = {}, {}, receipt_path(workspace, dataset.name)
    for table in tables:
        with noting_failure(table.identifier):
            checks[table.name] = read_current(catalog, table, partial(TableCheck, workspace, dataset, bronze, quick))
            if receipt or own_receipt.exists():
                ours[table.name] = read_current(catalog, table, table_receipt)
    findings += [*filter(None, bronze.values()), *unreadable.values()]
    findings += [finding for check in checks.values() for finding in check.findings]
    stated = {*dataset.contract.tables, *(history_name(n) for n, t in dataset.contract.tables.items() if t.history)}
    for name in sorted(stated - checks.keys() - unreadable.keys()):
        lost = any((event["table"], event["status"]) == (name, "complete") for event in logged_events(home))
        problem = "was loaded, and the catalog no longer has it" if lost else "is not loaded yet"
        findings.append(Finding("table", dataset.identifier(name), problem, "fail" if lost else "warn"))
    if receipt:
        theirs = {name: table for name, table in receipt.tables.items() if name not in unreadable}
        findings += [Finding("manifest", *difference) for difference in differences(ours, theirs)]
    else:
        findings += _own_receipt(own_receipt, ours)
    rows, compared = sum(one.rows for one in checks.values()), sum(one.rows_compared for one in checks.values())
    if rows and not (compared or quick) and all(finding.severity == "warn" for finding in findings):
        findings.append(Finding("table", dataset.namespace, "none of its values could be compared"))
    success = all(finding.severity == "warn" for finding in findings)
    return Verification(dataset.namespace, success, sources, len(bronze), len(tables), rows, compared, findings)


def _own_receipt(path: Path, tables: Mapping[str, TableReceipt]) -> list[Finding]:
    """A difference is only a warning, since every later load makes the receipt out of date."""
    try:
        if not path.exists() or read_receipt(path).tables == tables:
            return []
        problem = "is out of date. --manifest names the differences; `lakegate manifest` renews it"
    except LakegateError:
        problem = "is not a receipt that this lakegate can read. `lakegate manifest` renews it"
    return [Finding("manifest", f"{path.parent.name}/{path.name}", problem, "warn")]
