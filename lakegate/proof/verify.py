"""Holds a dataset's sources, bronze and tables against its ledgers, and against a receipt. It writes nothing."""

from collections.abc import Mapping
from pathlib import Path

from lakegate.commit.journal import completed_tables
from lakegate.contracts.files import Dataset
from lakegate.errors import LakegateError, UsageError
from lakegate.lake.failures import explained
from lakegate.lake.scratch import scratch_folder
from lakegate.lake.workspace import Workspace
from lakegate.proof.files import check_bronze, check_sources
from lakegate.proof.findings import Finding, Verification, VerifyReport
from lakegate.proof.inventory import ledgered_tables
from lakegate.proof.receipt import Receipt, TableReceipt, differences, read_receipt, receipt_path
from lakegate.proof.tables import TableCheck
from lakegate.sources.bronze import Bronze


@explained()
def verify(
    workspace: Workspace, dataset: str | None = None, manifest: Path | None = None, quick: bool = False
) -> VerifyReport:
    """Verifies one dataset, the dataset of `manifest`, or all. Unless `quick`, every row is compared with bronze."""
    receipt = read_receipt(manifest) if manifest else None
    name = dataset or (receipt.dataset if receipt else None)
    datasets = [workspace.datasets.get(name)] if name else workspace.datasets.all()
    if not datasets:
        raise UsageError(f"{workspace.folder} has no datasets to verify. Make one with `lakegate load SOURCE`.")
    results = [_verify(workspace, found, receipt, not quick) for found in datasets]
    return VerifyReport(all(result.success for result in results), results)


def _verify(workspace: Workspace, dataset: Dataset, receipt: Receipt | None, values: bool) -> Verification:
    home, tables = workspace.home(dataset), ledgered_tables(workspace.catalog, dataset.namespace)
    bronze, in_bronze = check_bronze(home, tables)
    damaged = {url for url, problem in bronze.items() if problem}
    with scratch_folder() as folder:
        sources, findings = check_sources(workspace, dataset, tables, Bronze(home, folder), damaged)
    findings += in_bronze

    checks = []
    for table in tables:
        sound = [e for e in table.ledger.held if e.rows_held and home.bronze(e.unit.sha256, e.unit.name) not in damaged]
        checks.append(TableCheck(workspace, dataset, table).run(sound if values else ()))
        findings += checks[-1].findings
    for name in sorted(dataset.contract.tables.keys() - {table.name for table in tables}):
        lost = name in completed_tables(home)
        problem = "was loaded, and the catalog no longer has it" if lost else "is not loaded yet"
        findings.append(Finding("table", dataset.identifier(name), problem, "fail" if lost else "warn"))

    ours = {check.table.name: check.receipt for check in checks if check.receipt}
    if receipt:
        unreadable = {check.table.name for check in checks if not check.receipt}
        theirs = {name: table for name, table in receipt.tables.items() if name not in unreadable}
        findings += [Finding("manifest", *difference) for difference in differences(ours, theirs)]
    else:
        findings += _own_receipt(receipt_path(workspace, dataset.name), ours)
    return Verification(
        dataset.namespace,
        all(finding.severity == "warn" for finding in findings),
        sources,
        len(bronze),
        len(tables),
        sum(table.rows for table in ours.values()),
        sum(check.rows_compared for check in checks),
        findings,
    )


def _own_receipt(path: Path, tables: Mapping[str, TableReceipt]) -> list[Finding]:
    """Only a warning: every load since it was written makes it out of date."""
    try:
        if not path.exists() or read_receipt(path).tables == tables:
            return []
        problem = "is not of today's tables. --manifest names the differences; `lakegate manifest` renews it"
    except LakegateError as error:
        problem = str(error).removeprefix(f"{path} ").rstrip(".")
    return [Finding("manifest", f"{path.parent.name}/{path.name}", problem, "warn")]
