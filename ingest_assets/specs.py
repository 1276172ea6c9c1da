"""A contract as Dagster's specifications: its files, its tables, their dates and their checks."""

import json
import re
import warnings
from collections.abc import Collection
from datetime import UTC, datetime
from typing import Any

import dagster as dg

from ingest_assets.names import DatasetAssets, ascii_name
from lakegate.automation.dates import date_span
from lakegate.contracts.columns import ColumnContract
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Contract, TableContract
from lakegate.contracts.names import NANOS_SUFFIX, fold
from lakegate.gates.register import gates_of
from lakegate.lake.secrets import public_url
from lakegate.lake.workspace import Workspace
from lakegate.load.request import policies_for

_EMAIL = re.compile(r"[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,7}")
_STANDING_GATES = {
    "changed_files": "No file that was loaded has come back with other content.",
    "schema_drift": "The files have the contract's columns and types.",
    "nulls": "No required column has a null.",
    "duplicates": "No two rows share the key.",
    "deletions": "No delivery removes too large a share of the rows.",
    "rejected_rows": "Few enough rows were rejected.",
    "row_count": "read = written + rejected + duplicate, within the contract's bounds.",
}


def daily_partitions(workspace: Workspace, dataset: Dataset) -> dg.DailyPartitionsDefinition | None:
    if not (span := date_span(workspace, dataset)):
        return None
    return dg.DailyPartitionsDefinition(str(span[0]), end_offset=(span[1] - datetime.now(UTC).date()).days + 1)


def files_spec(workspace: Workspace, assets: DatasetAssets) -> dg.AssetSpec:
    dataset, contract = assets.dataset, assets.contract
    places = {"source": contract.source, "staging": f"{workspace.settings.staging}/{dataset.name}"}
    return dg.AssetSpec(
        assets.files_key,
        description=f"The files that {dataset.namespace} is loaded from.",
        group_name=assets.name,
        owners=_owners(contract),
        kinds={"file"},
        metadata={name: dg.MetadataValue.path(public_url(place)) for name, place in places.items() if place}
        | {"frequency": contract.frequency, "contract": dg.MetadataValue.path(dataset.shown_path)},
    )


def table_spec(assets: DatasetAssets, name: str) -> dg.AssetSpec:
    """Of a table of the contract, or of its history."""
    dataset, contract = assets.dataset, assets.contract
    facts: dict[str, Any] = {"dagster/column_lineage": column_lineage(assets, name)}
    facts["dagster/table_name"] = dataset.identifier(name)
    if table := contract.tables.get(name):
        about = table.description or table.title or contract.description or f"The table {name} of {dataset.name}."
        columns = [_column(title, column) for title, column in table.stored_columns.items()]
        facts = {"dagster/column_schema": dg.TableSchema(columns), **facts}
        facts |= {"key": ", ".join(table.key), "partition_by": ", ".join(table.partition_by)}
        facts |= {"where": table.where, "unpivot": table.unpivot and table.unpivot.model_dump(mode="json")}
        facts |= {"owner": contract.owner, "contact": contract.contact}
    else:
        source = assets.tables[name]
        about = f"Each version of each row of {source}, from _valid_from to _valid_to. It is loaded with that table."
    return dg.AssetSpec(
        assets.key(name),
        description=about,
        group_name=assets.name,
        owners=_owners(contract),
        kinds={"iceberg"},
        partitions_def=assets.days if assets.is_dated(name) else None,
        skippable=True,
        metadata={title: fact for title, fact in facts.items() if fact},
    )


def gate_names(dataset: Dataset, table: TableContract) -> list[str]:
    return list(gates_of(table, policies_for(table, dataset.contract)))


def column_lineage(assets: DatasetAssets, name: str) -> dg.TableColumnLineage:
    """A history's columns come from its table's, and any other's from those that its rules lead back to."""
    contract, upstream = assets.contract, assets.upstream(name)
    if name not in contract.tables:
        sources = {title: [title] for title in contract.tables[assets.tables[name]].stored_columns}
    else:
        table, inherited = contract.tables[name], contract.inherited(name)
        sources = {title: _sources_of(table, title, inherited) for title in table.stored_columns}
    return dg.TableColumnLineage(
        {title: [dg.TableColumnDep(upstream, one) for one in dict.fromkeys(found)] for title, found in sources.items()}
    )


def _sources_of(table: TableContract, name: str, inherited: Collection[str]) -> list[str]:
    """The headers in the files, or the columns of the parent, that a column's values come from."""
    whole = name.removesuffix(NANOS_SUFFIX)  # a timestamp's digits below a microsecond
    name = whole if whole in table.columns else name
    if name not in table.columns or name in inherited:
        return [name]
    column = table.columns[name]
    others = [one for other in sorted(column.inputs - {name}) for one in _sources_of(table, other, inherited)]
    if column.expression and name not in column.inputs:
        return others
    if table.parent:
        return [table.parent.column, *others]
    if table.unpivot and name in table.unpivot.made:
        return ["(the unpivoted columns)" if name == table.unpivot.value else "(the unpivoted headers)", *others]
    return [column.header or name, *column.aliases, *others]


def check_specs(assets: DatasetAssets, name: str) -> list[dg.AssetCheckSpec]:
    table = assets.contract.tables[name]
    stated = {
        gate.title: ", ".join(f"{key}: {value}" for key, value in gate.model_dump(exclude_defaults=True).items())
        for gate in table.gates
    }
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):  # checks by partition
        return [
            dg.AssetCheckSpec(
                gate,
                asset=assets.key(name),
                description=_STANDING_GATES.get(gate) or stated[gate],
                blocking=True,
                partitions_def=assets.days if table.dated_by_path else None,
            )
            for gate in gate_names(assets.dataset, table)
        ]


def _column(name: str, column: ColumnContract) -> dg.TableColumn:
    rules = [f"{rule}: {json.dumps(stated, ensure_ascii=False)[:300]}" for rule, stated in column.rules.items()]
    constraints = dg.TableColumnConstraints(nullable=not column.required, other=rules)
    return dg.TableColumn(name, column.type, column.description, constraints)


def _owners(contract: Contract) -> list[str]:
    """Dagster knows an owner only as an address or a team."""
    addresses = _EMAIL.findall(f"{contract.owner or ''} {contract.contact or ''}")
    team = "" if _EMAIL.search(contract.owner or "") else fold((contract.owner or "").removeprefix("team:"))
    return [*([f"team:{ascii_name(team)}"] if team else []), *dict.fromkeys(addresses)]
