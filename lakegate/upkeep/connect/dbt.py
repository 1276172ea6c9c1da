"""A profile and sources for dbt-duckdb. Its Iceberg plugin asks the catalog on each run, so the tables are live."""

import re
from collections import Counter
from typing import Any

from pyiceberg.table import Table

from lakegate.contracts.model import Contract, TableContract
from lakegate.contracts.yaml_files import yaml_text
from lakegate.lake.sql_catalog import NAME
from lakegate.upkeep.connect.connection import Connection, spelled
from lakegate.upkeep.connect.python_engines import pyiceberg_settings


def dbt(connection: Connection) -> list[str]:
    settings = {"catalog": NAME} | pyiceberg_settings(connection)
    config = {name: spelled(value, _text, "{{{{ env_var('{}') }}}}".format, "") for name, value in settings.items()}
    output = {"type": "duckdb", "path": "dbt.duckdb", "plugins": [{"module": "iceberg", "config": config}]}
    kind = connection.catalog.kind
    extras = {"SQLite": ["sql-sqlite"], "PostgreSQL": ["sql-postgres"], "Glue": ["glue"]}.get(kind, [])
    extras += ["pyarrow", *["s3fs"] * ("s3.region" in settings)]
    return [
        "# profiles.yml",
        f'# Install with: pip install dbt-duckdb "pyiceberg[{",".join(extras)}]"',
        f"# In dbt_project.yml, write: profile: {NAME}",
        *(["# The driver reads the database's password from PGPASSWORD."] if connection.database else []),
        yaml_text({NAME: {"target": "dev", "outputs": {"dev": output}}}),
        "---",
        "# models/sources.yml",
        yaml_text({"version": 2, "sources": _sources(connection)}),
    ]


def _text(value: str | None) -> str:
    """dbt would take `{{` or `{%` in it for the start of a template."""
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", value or "")


def _sources(connection: Connection) -> list[dict[str, Any]]:
    """One for each dataset, named without its tenant unless two tenants have that name."""
    tables: dict[str, dict[str, Table]] = {}
    for identifier, table in connection.tables():
        namespace, _, name = identifier.rpartition(".")
        tables.setdefault(namespace, {})[name] = table
    short, sources = Counter(namespace.partition(".")[2] for namespace in tables), []
    contracts = {one.namespace: one.contract for one in connection.workspace.datasets.all()}
    for namespace, own in tables.items():
        name, contract = namespace.partition(".")[2], contracts.get(namespace, Contract())
        sources.append(
            {
                "name": name if short[name] == 1 else namespace.replace(".", "_"),
                "schema": f"lake_{namespace.replace('.', '_')}",
                "description": _text(contract.description),
                "tables": [
                    _table(name, table, contract.tables.get(name, TableContract())) for name, table in own.items()
                ],
            }
        )
    return sources


def _table(name: str, table: Table, contract: TableContract) -> dict[str, Any]:
    columns = []
    for field in table.schema().fields:
        meaning = contract.columns[field.name].meaning if field.name in contract.columns else None
        columns.append({"name": field.name, "description": _text(meaning or field.doc)})
    # The plugin writes the copy's name into SQL without quotes, and a table may be called `order`.
    return {
        "name": name,
        "identifier": f"t_{name}",
        "description": _text(contract.description),
        "config": {"meta": {"plugin": "iceberg", "iceberg_table": ".".join(table.name())}},
        "columns": columns,
    }
