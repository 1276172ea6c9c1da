"""A contract as Dagster's specifications: its files, its tables and their columns."""

import json
import re
from collections.abc import Collection
from typing import Any

import dagster as dg

from ingest_assets.events import as_code
from ingest_assets.names import DatasetAssets, ascii_name
from lakegate.contracts.columns import ColumnContract
from lakegate.contracts.model import Contract, TableContract
from lakegate.contracts.names import NANOS_SUFFIX, fold
from lakegate.lake.secrets import public_url
from lakegate.lake.workspace import Workspace

_EMAIL = re.compile(r"[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,7}")


def files_spec(workspace: Workspace, assets: DatasetAssets) -> dg.AssetSpec:
    dataset, contract = assets.dataset, assets.contract
    places = {"source": contract.source, "staging": f"{workspace.settings.staging}/{dataset.name}"}
    return dg.AssetSpec(
        assets.files_key,
        description=f"The files that {dataset.namespace} is loaded from." + _doubt(assets),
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
        description=about + _doubt(assets) * assets.is_dated(name),
        group_name=assets.name,
        owners=_owners(contract),
        kinds={"iceberg"},
        partitions_def=assets.days if assets.is_dated(name) else None,
        skippable=True,
        metadata={title: fact for title, fact in facts.items() if fact},
    )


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


def _doubt(assets: DatasetAssets) -> str:
    return f"\n\n**Warning**\n\n{as_code(assets.doubt)}" if assets.doubt else ""


def _column(name: str, column: ColumnContract) -> dg.TableColumn:
    rules = [f"{rule}: {json.dumps(stated, ensure_ascii=False)[:300]}" for rule, stated in column.rules.items()]
    constraints = dg.TableColumnConstraints(nullable=not column.required, other=rules)
    return dg.TableColumn(name, column.type, column.description, constraints)


def _owners(contract: Contract) -> list[str]:
    """Dagster knows an owner only as an address or a team."""
    addresses = _EMAIL.findall(f"{contract.owner or ''} {contract.contact or ''}")
    team = "" if _EMAIL.search(contract.owner or "") else fold((contract.owner or "").removeprefix("team:"))
    return [*([f"team:{ascii_name(team)}"] if team else []), *dict.fromkeys(addresses)]
