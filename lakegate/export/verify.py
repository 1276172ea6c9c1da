"""Compares an exported folder with its receipt. It needs no lake."""

from collections.abc import Iterator
from pathlib import Path

from lakegate.contracts.standards import DESCRIPTOR
from lakegate.errors import LakegateError, UsageError
from lakegate.export.package import RECEIPT, fingerprint
from lakegate.proof.findings import Finding, Verification, VerifyReport
from lakegate.proof.receipt import Receipt, read_receipt


def export_at(path: Path) -> Path | None:
    """The folder, if the path is that of an export, or of its receipt or descriptor."""
    if path.name == RECEIPT and not _lists_exported_files(path):  # `manifest` and `index` may be given this name too
        return None
    folder = path.parent if path.name in (RECEIPT, DESCRIPTOR) else path
    return folder if (folder / DESCRIPTOR).is_file() or (folder / RECEIPT).is_file() else None


def _lists_exported_files(receipt: Path) -> bool:
    try:
        return bool(read_receipt(receipt).exported)
    except LakegateError:
        return False


def files_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir()} - {RECEIPT}


def verify_export(folder: Path) -> VerifyReport:
    if not (folder / RECEIPT).is_file() or not (receipt := read_receipt(folder / RECEIPT)).exported:
        raise UsageError(
            f"{folder} has no {RECEIPT} that `lakegate export` wrote, so there is nothing to compare with."
        )
    findings = list(_differences(folder, receipt))
    success, rows = all(one.severity == "warn" for one in findings), sum(one.rows for one in receipt.tables.values())
    digest = fingerprint(folder / RECEIPT).sha256
    result = Verification(str(folder), success, 0, 0, len(receipt.tables), rows, 0, findings, digest)
    return VerifyReport(success, [result])


def _differences(folder: Path, receipt: Receipt) -> Iterator[Finding]:
    present = files_in(folder)
    for name, stated in receipt.exported.items():
        if name not in present or not (folder / name).is_file():
            yield Finding("file", name, "is missing")
        elif (found := fingerprint(folder / name)) != stated:
            yield Finding("file", name, f"has SHA-256 {found.sha256}; the receipt has {stated.sha256}")
    for name in sorted(present - receipt.exported.keys()):
        if not any(part.startswith(".") for part in name.split("/")):
            yield Finding("file", name, "is not in the receipt", "warn")
