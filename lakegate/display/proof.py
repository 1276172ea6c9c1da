"""How receipts and verifications look."""

from collections.abc import Iterator
from pathlib import Path

from rich.console import RenderableType, group

from lakegate.display.text import plain, warning
from lakegate.gates.results import counted, listed
from lakegate.load.views import view
from lakegate.proof.findings import VerifyReport
from lakegate.proof.receipt import Receipt


def receipt_view(receipt: Receipt, path: Path) -> RenderableType:
    tables = receipt.tables.values()
    files = len({(file.file.partition("#")[0], file.sha256) for table in tables for file in table.files})
    rows = sum(table.rows for table in tables)
    return plain(f"Wrote {path}: {counted(len(tables), 'table')}, {counted(files, 'file')}, {counted(rows, 'row')}.")


@view.register
@group()
def verification_view(report: VerifyReport) -> Iterator[RenderableType]:
    for result in report.datasets:
        failures = [str(finding) for finding in result.findings if finding.severity == "fail"]
        yield from map(warning, listed([str(finding) for finding in result.findings if finding.severity == "warn"], 20))
        yield from (plain(line, "red") for line in failures)
        bronze = f"{counted(result.bronze_files, 'bronze file')}, " if result.bronze_files else ""
        checked = f"{counted(result.sources, 'source file')}, {bronze}{counted(result.tables, 'table')}"
        checked += f" with {counted(result.rows, 'row')}"
        checked += f"; {result.rows_compared:,} compared with bronze, value by value" if result.rows_compared else ""
        verdict = f"has {counted(len(failures), 'difference')}" if failures else "is as recorded"
        yield plain(f"{result.namespace} {verdict}. Checked {checked}.", "red" if failures else "green")
