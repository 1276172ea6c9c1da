"""A gate's answer as the result of an asset check, for a table or for one of its dates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import dagster as dg

from ingest_assets.internals import check_target
from ingest_assets.manifests import table_of
from ingest_assets.names import partition_key
from lakegate.automation.table_state import Day
from lakegate.gates.results import GateResult
from lakegate.lake.secrets import redact
from lakegate.load.report import FileReport
from lakegate.load.views import to_plain


def for_date(gate: GateResult, read: Sequence[FileReport]) -> GateResult:
    """A gate judges a load as a whole. This is the share of the date whose files are `read`."""
    if not read and (gate.passed or gate.files):
        return GateResult(gate.name, True, "There are no new rows to check.", severity=gate.severity)
    if not gate.passed:
        at_fault = not gate.files or any(file.file in gate.files for file in read)
        return gate if at_fault else GateResult(gate.name, True, "The files at fault are of other dates.")
    counts = {name: sum(getattr(file, f"rows_{name}") for file in read) for name in ("read", "rejected", "duplicate")}
    counts["written"] = counts["read"] - counts["rejected"] - counts["duplicate"]
    if gate.name == "row_count":
        summary = "{read:,} read = {written:,} written + {rejected:,} rejected + {duplicate:,} duplicate."
        return replace(gate, summary=summary.format(**counts), figures=counts)
    if gate.name == "rejected_rows":
        names, rejected = {file.file for file in read}, counts["rejected"]
        figures = {"rejected": rejected, "read": counts["read"], "data_quality_alert": rejected}
        examples = [row for row in gate.examples if row["file"] in names]
        return GateResult(gate.name, True, f"{rejected:,} rejected.", figures, examples=examples)
    return gate


def evaluations(
    instance: dg.DagsterInstance, key: dg.AssetKey, day: Day, gates: Sequence[GateResult], dry_run: bool = False
) -> Iterator[dg.AssetCheckEvaluation]:
    """To be reported after the date's materialization, if it gets one."""
    of_date = dg.AssetRecordsFilter(key, [str(day)] if day else None)
    target = next(map(check_target, instance.fetch_materializations(of_date, 1).records), None)
    for gate in gates:
        summary = " ".join([gate.summary, "; ".join(" ".join(line.split()) for line in gate.details[:3])]).strip()
        severity = dg.AssetCheckSeverity.ERROR if gate.severity == "fail" else dg.AssetCheckSeverity.WARN
        description = redact(f"Dry run: {summary}" if dry_run else summary)
        yield dg.AssetCheckEvaluation(
            key, gate.name, gate.passed, _metadata(gate), target, severity, description, True, partition_key(day)
        )


def _metadata(gate: GateResult) -> dict[str, Any]:
    metadata: dict[str, Any] = {name: to_plain(figure) for name, figure in gate.figures.items()}
    if gate.details:
        metadata["details"] = dg.MetadataValue.md(as_code("\n".join(gate.details)))
    if gate.examples:
        metadata["rows"] = table_of(gate.examples)
    if gate.remedy:
        metadata["remedy"] = redact(gate.remedy)
    if gate.choice:
        metadata["in_the_launchpad"] = f"Set {gate.choice.policy} to {' or '.join(gate.choice.options)}."
    return metadata


def as_code(text: str) -> str:
    """Markdown that shows the text as it is. Unlike a fence, an indent cannot be closed from inside."""
    return "\n".join(f"    {line}" for line in redact(text).splitlines())
