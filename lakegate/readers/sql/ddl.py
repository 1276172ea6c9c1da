"""CREATE TABLE statements: the schema that a `.sql` file beside the data declares, and the same written out."""

from collections.abc import Sequence

from lakegate.contracts.types import parse_type
from lakegate.readers.chunks import DeclaredColumn, DeclaredTable
from lakegate.readers.sql.definitions import DEFINING, Definitions
from lakegate.readers.sql.statements import Script
from lakegate.readers.sql.types import sql_type


def declared_tables(text: str, name: str) -> list[DeclaredTable]:
    """The tables that a script creates. `name` is the script as messages name it."""
    return tables_of(Script(text.encode(), name))


def tables_of(script: Script) -> list[DeclaredTable]:
    definitions = Definitions()
    for statement in script.statements():
        if DEFINING.match(script.data, statement.start, statement.end):
            definitions.follow(script, statement)
    return [table.declared(definitions.name_of(table)) for table in definitions.tables]


def write_ddl(tables: Sequence[DeclaredTable]) -> str:
    """Spark's dialect. It reads back the same, but that int and float widen to long and double."""
    return "\n".join(map(_create_statement, tables))


def _create_statement(table: DeclaredTable) -> str:
    items = [_column_definition(column) for column in table.columns]
    if table.key:
        items.append(f"PRIMARY KEY ({', '.join(map(_name, table.key))})")
    body = ",\n".join(f"  {item}" for item in items)
    return f"CREATE TABLE {_name(table.name)} (\n{body}\n) USING iceberg{_comment(table.description)};\n"


def _column_definition(column: DeclaredColumn) -> str:
    stated_type = f" {sql_type(parse_type(column.type))}" if column.type else ""
    return f"{_name(column.name)}{stated_type}{' NOT NULL' * column.required}{_comment(column.description)}"


def _name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _comment(text: str | None) -> str:
    if not text:
        return ""
    return " COMMENT '" + text.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"
