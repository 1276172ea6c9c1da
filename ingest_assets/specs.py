"""A contract as Dagster's specifications: its files, its tables, their dates and their checks."""

import re
import warnings
from datetime import UTC, datetime

import dagster as dg

from ingest_assets.names import ascii_name, asset_tables, files_key, table_key
from lakegate.automation.dates import date_span
from lakegate.contracts.columns import ColumnContract
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import Contract, TableContract, history_name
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


def files_spec(workspace: Workspace, dataset: Dataset) -> dg.AssetSpec:
    contract = dataset.contract
    places = {"source": contract.source, "staging": f"{workspace.settings.staging}/{dataset.name}"}
    return dg.AssetSpec(
        files_key(dataset),
        description=f"The files that {dataset.namespace} is loaded from.",
        group_name=ascii_name(dataset.name),
        owners=_owners(contract),
        kinds={"file"},
        metadata={name: dg.MetadataValue.path(public_url(place)) for name, place in places.items() if place}
        | {"frequency": contract.frequency, "contract": dg.MetadataValue.path(dataset.shown_path)},
    )


def table_spec(dataset: Dataset, name: str, days: dg.DailyPartitionsDefinition | None) -> dg.AssetSpec:
    contract, table = dataset.contract, dataset.contract.tables[name]
    facts = {
        "dagster/table_name": dataset.identifier(name),
        "key": ", ".join(table.key),
        "partition_by": ", ".join(table.partition_by),
        "owner": contract.owner,
        "contact": contract.contact,
    }
    columns = dg.TableSchema([_column(title, column) for title, column in table.stored_columns.items()])
    described = {"dagster/column_schema": columns, "dagster/column_lineage": column_lineage(dataset, name)}
    return dg.AssetSpec(
        table_key(dataset, name),
        description=table.description or table.title or contract.description or f"The table {name} of {dataset.name}.",
        group_name=ascii_name(dataset.name),
        owners=_owners(contract),
        kinds={"iceberg"},
        partitions_def=days if table.dated_by_path else None,
        skippable=True,
        metadata=described | {title: fact for title, fact in facts.items() if fact},
    )


def history_spec(dataset: Dataset, name: str) -> dg.AssetSpec:
    own = history_name(name)
    return dg.AssetSpec(
        table_key(dataset, own),
        description=f"Each version of each row of {name}, from _valid_from to _valid_to. It is loaded with that table.",
        group_name=ascii_name(dataset.name),
        owners=_owners(dataset.contract),
        kinds={"iceberg"},
        skippable=True,
        metadata={
            "dagster/table_name": dataset.identifier(own),
            "dagster/column_lineage": column_lineage(dataset, own),
        },
    )


def gate_names(dataset: Dataset, table: TableContract) -> list[str]:
    return list(gates_of(table, policies_for(table, dataset.contract)))


def column_lineage(dataset: Dataset, name: str) -> dg.TableColumnLineage:
    """Each column comes from the files' column with its header, or an alias. A history's come from its table."""
    table = asset_tables(dataset)[name]
    columns, files = dataset.contract.tables[table].stored_columns, files_key(dataset)
    if table != name:
        return dg.TableColumnLineage(
            {title: [dg.TableColumnDep(table_key(dataset, table), title)] for title in columns}
        )

    def headers(title: str) -> list[str]:
        whole = title.removesuffix(NANOS_SUFFIX)  # a timestamp's digits below a microsecond
        title = whole if whole in columns else title
        return list(dict.fromkeys([columns[title].header or title, *columns[title].aliases]))

    return dg.TableColumnLineage(
        {title: [dg.TableColumnDep(files, one) for one in headers(title)] for title in columns}
    )


def check_specs(dataset: Dataset, name: str, days: dg.DailyPartitionsDefinition | None) -> list[dg.AssetCheckSpec]:
    table = dataset.contract.tables[name]
    stated = {
        gate.title: ", ".join(f"{key}: {value}" for key, value in gate.model_dump(exclude_defaults=True).items())
        for gate in table.gates
    }
    with warnings.catch_warnings(action="ignore", category=dg.PreviewWarning):  # checks by partition
        return [
            dg.AssetCheckSpec(
                gate,
                asset=table_key(dataset, name),
                description=_STANDING_GATES.get(gate) or stated[gate],
                blocking=True,
                partitions_def=days if table.dated_by_path else None,
            )
            for gate in gate_names(dataset, table)
        ]


def _column(name: str, column: ColumnContract) -> dg.TableColumn:
    constraints = dg.TableColumnConstraints(nullable=not column.required)
    return dg.TableColumn(name, column.type, column.description, constraints)


def _owners(contract: Contract) -> list[str]:
    """Dagster knows an owner only as an address or a team."""
    addresses = _EMAIL.findall(f"{contract.owner or ''} {contract.contact or ''}")
    team = "" if _EMAIL.search(contract.owner or "") else fold((contract.owner or "").removeprefix("team:"))
    return [*([f"team:{ascii_name(team)}"] if team else []), *dict.fromkeys(addresses)]
