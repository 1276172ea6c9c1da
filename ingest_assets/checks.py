"""A gate's answer as the result of an asset check, for a table or for one of its dates."""

from collections.abc import Iterable, Iterator
from typing import Any

import dagster as dg

from ingest_assets.internals import check_target
from ingest_assets.manifests import COUNTS, table_of
from ingest_assets.names import partition_key
from ingest_assets.specs import gate_names
from lakegate.automation.table_state import Day, TableState
from lakegate.automation.wording import as_run_config
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import TableContract
from lakegate.gates.results import GateResult
from lakegate.lake.secrets import redact
from lakegate.load.views import to_plain


def gates_on_record(dataset: Dataset, state: TableState, day: Day) -> Iterator[GateResult]:
    """What the ledger says of the gates that the date's last load met. It passed all that can refuse a load."""
    if not (commit := state.loads.get(state.last_load(day))) or commit.history_of:
        return
    contract = TableContract.model_validate(commit.contract)
    warning = {gate.title for gate in contract.gates if gate.severity != "fail"}
    read = [entry for entry in state.files[day] if entry.load_id == commit.load_id]
    figures = {name.removeprefix("rows_"): sum(getattr(entry, name) for entry in read) for name in COUNTS}
    sums = "{read:,} read = {written:,} written + {rejected:,} rejected + {duplicate:,} duplicate.".format(**figures)
    for name in gate_names(dataset, contract):
        warned = (commit.warned or {}).get(name)
        if warned is not None and (not warned or str(day) in warned):
            yield GateResult(
                name, False, f"The load {commit.load_id} went through, but did not pass it.", severity="warn"
            )
        elif name in ("row_count", "rejected_rows"):
            yield GateResult(name, True, sums, figures)
        elif name not in warning or commit.warned is not None:
            yield GateResult(name, True, f"The load {commit.load_id} passed it.")


def evaluations(
    instance: dg.DagsterInstance, key: dg.AssetKey, day: Day, gates: Iterable[GateResult], dry_run: bool = False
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
        metadata["remedy"] = redact(as_run_config(gate.remedy))
    return metadata


def as_code(text: str) -> str:
    """Markdown that shows the text as it is. Unlike a fence, an indent cannot be closed from inside."""
    return "\n".join(f"    {line}" for line in redact(text).splitlines())
