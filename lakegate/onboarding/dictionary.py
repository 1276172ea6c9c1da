"""A dataset's data dictionary."""

from collections.abc import Iterator
from pathlib import Path

from lakegate.contracts.files import Dataset
from lakegate.contracts.gate_specs import GateSpec, NullRate, RowCount, RowCountChange
from lakegate.contracts.model import TableContract
from lakegate.gates.results import counted, listed
from lakegate.lake.secrets import public_url
from lakegate.onboarding import markdown
from lakegate.onboarding.inspection.profile import ColumnProfile, Profile, TableProfile
from lakegate.onboarding.inspection.wording import read_as, share, short, value_range
from lakegate.onboarding.keeping import Fate, keep_markdown
from lakegate.onboarding.markdown import names, text

_UNSTATED = "not stated"
_FEW_VALUES = 8


def dictionary_path(project: Path, dataset: str) -> Path:
    return project / "docs" / "data-dictionary" / f"{dataset}.md"


def write_dictionary(path: Path, dataset: Dataset, profile: Profile) -> Fate:
    title = text(dataset.contract.title or dataset.name)
    return keep_markdown(path, f"# {title}\n", "\n" + "\n\n".join(filter(None, _paragraphs(dataset, profile))) + "\n\n")


def _paragraphs(dataset: Dataset, profile: Profile) -> Iterator[str]:
    contract, profiles = dataset.contract, {table.name: table for table in profile.tables}
    facts = {
        "Owner": text(contract.owner) or _UNSTATED,
        "Contact": text(contract.contact) or _UNSTATED,
        "Source": text(public_url(contract.source or "")) or _UNSTATED,
        "Origin": text(contract.origin),
        "Frequency": text(contract.frequency),
        "Namespace": f"`{dataset.namespace}`",
        "Contract": f"[{dataset.shown_path}](../../{dataset.shown_path})",
        "Load": f"`lakegate load {dataset.name}`",
    }
    yield text(contract.description)
    yield "\n".join(f"- **{name}:** {value}" for name, value in facts.items() if value)
    yield "Each row also has `_source_file`, `_source_sha256` and `_source_row`, which say where it came from."
    for name, table in contract.tables.items():
        yield f"## `{dataset.identifier(name)}`"
        yield from _definition(table)
        if name in profiles:
            yield from _observations(profiles[name])


def _definition(table: TableContract) -> Iterator[str]:
    yield text(table.description)
    layout = {"Key": names(table.key) or "none", "Partitioned by": names(table.partition_by)}
    yield "\n".join(f"- **{name}:** {value}" for name, value in layout.items() if value)
    yield markdown.column_table(table)
    yield "### Gates"
    required = [name for name, column in table.columns.items() if column.required]
    rules = ["The columns match the contract, and few rows or none are rejected."]
    rules += [f"No nulls in {names(required)}."] * bool(required)
    rules += [f"No two rows share {names(table.key)}."] * bool(table.key)
    if sparse := [name for name, column in table.columns.items() if column.sparse]:
        rules.append(f"A file may lack {names(sparse)}.")
    limits: dict[float, list[str]] = {}
    for gate in table.gates:
        if isinstance(gate, NullRate) and gate.severity == "fail":
            limits.setdefault(gate.max, []).append(gate.column)
        else:
            rules.append(_rule(gate) + " Only a warning." * (gate.severity == "warn"))
    rules += [f"At most {most * 100:g}% nulls in {names(columns)}." for most, columns in sorted(limits.items())]
    yield "\n".join(f"- {rule}" for rule in rules)


def _rule(gate: GateSpec) -> str:
    if isinstance(gate, RowCount) and gate.min and gate.max is None:
        return f"A load has at least {counted(gate.min, 'row')}."
    if isinstance(gate, RowCountChange):
        return f"A file has the usual number of rows, give or take {gate.max_change:.0%}."
    settings = gate.model_dump(mode="json", exclude_defaults=True, exclude={"check", "severity"})
    return f"`{gate.check}`: " + text(", ".join(f"{name} {value}" for name, value in settings.items())) + "."


def _observations(table: TableProfile) -> Iterator[str]:
    yield "### Profile"
    yield f"{counted(table.rows, 'row')} in {counted(len(table.files), 'file')}, read as {text(read_as(table))}."
    headed = any(column.header for column in table.columns)
    rows = (
        [
            f"`{column.name}`",
            *[text(column.header)] * headed,
            share(column.null_rate),
            "" if column.distinct is None else f"{column.distinct:,}",
            text(_values(column)),
        ]
        for column in table.columns
    )
    yield markdown.table(["Column", *["In the file"] * headed, "Null", "Distinct", "Values"], rows)
    anomalies = [f"Rejected as malformed: {counted(table.rows_rejected, 'row')}."] * bool(table.rows_rejected)
    anomalies += [f"`{column.name}`: {text(line)}." for column in table.columns for line in column.anomalies]
    if anomalies:
        yield "### Anomalies"
        yield "\n".join(f"- {line}" for line in listed(anomalies, 40))


def _values(column: ColumnProfile) -> str:
    if column.distinct is None:
        return ""
    if column.type not in ("string", "boolean", "binary"):
        return value_range(column, 40)
    if column.distinct <= _FEW_VALUES:
        return "; ".join(short(value, 40) for value, _ in column.commonest)
    return "such as " + "; ".join(short(example, 40) for example in column.examples)
