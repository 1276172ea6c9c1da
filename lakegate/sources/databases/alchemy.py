"""MySQL, MariaDB and any other database that SQLAlchemy has a dialect for."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from lakegate.errors import UsageError
from lakegate.readers.chunks import DeclaredColumn, DeclaredTable
from lakegate.sources.databases.base import Database, DatabaseFailure, Extract, Selection
from lakegate.sources.databases.values import Converter, declared_type
from lakegate.sources.increments import latest_plausible

_MYSQL = ("mysql", "mariadb")
_MYSQL_BEGIN = ("SET time_zone = '+00:00'", "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
_BEGIN = {"sqlite": ("PRAGMA query_only = on", "BEGIN"), **dict.fromkeys(_MYSQL, _MYSQL_BEGIN)}
_MYSQL_FLOAT, _MYSQL_TIMESTAMP, _MYSQL_TIME = 4, 7, 11
_MYSQL_TABLE_CHANGED = 1412
_BATCH_ROWS = 20_000
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@contextmanager
def _failures() -> Iterator[None]:
    try:
        yield
    except sa.exc.DBAPIError as error:
        words = error.orig.args if error.orig else ()
        temporary = error.connection_invalidated or _MYSQL_TABLE_CHANGED in words
        raise DatabaseFailure(" ".join(map(str, words)), temporary) from None
    except sa.exc.SQLAlchemyError as error:
        raise DatabaseFailure(str(error)) from None


class Alchemy(Database):
    def __init__(self, url: str, schema: str | None) -> None:
        try:
            address = sa.make_url(url)
            if address.drivername in _MYSQL:
                address = address.set(drivername=f"{address.drivername}+pymysql")
            engine = sa.create_engine(address, poolclass=sa.NullPool)
        except (sa.exc.ArgumentError, ValueError):
            raise UsageError(
                f"This {url.partition(':')[0]}:// address is not supported. Use a path; an s3://, gs://, az://, "
                "sftp:// or http(s):// address; or a database URL whose SQLAlchemy dialect is installed."
            ) from None
        self._schema, self._dialect = schema, engine.dialect.name
        if self._dialect == "sqlite" and not Path(address.database or "").is_file():  # or it would be created
            raise UsageError(f"{address.database}: no such file. Check the path.")
        with _failures():
            self._connection = engine.connect()
            with suppress(sa.exc.ArgumentError, NotImplementedError):  # not every database has this level
                self._connection.execution_options(isolation_level="REPEATABLE READ")
            self._inspector = sa.inspect(self._connection)

    def close(self) -> None:
        with suppress(sa.exc.SQLAlchemyError):
            self._connection.close()

    def tables(self) -> Mapping[str, bool]:
        with _failures():
            views, tables = self._inspector.get_view_names(self._schema), self._inspector.get_table_names(self._schema)
        return dict.fromkeys(tables, True) | dict.fromkeys(views, False)

    def begin(self, tables: Iterable[str]) -> None:
        with _failures():
            for statement in _BEGIN.get(self._dialect, ()):
                self._connection.exec_driver_sql(statement)

    @_failures()
    def extract(self, selection: Selection, path: Path) -> Extract:
        execute = self._connection.execute
        declared, types = self._declared(selection.table) if selection.table else (None, {})
        source, codes = self._source(selection)
        columns: list[Any] = list(source.columns)
        fields = [pa.field(column.name, types.get(column.name) or pa.null()) for column in columns]
        for place, code in enumerate(codes if self._dialect in _MYSQL else ()):
            if code == _MYSQL_FLOAT:  # which is otherwise sent with six digits
                columns[place], dtype = columns[place] + sa.literal_column("0e0"), pa.float32()
            elif code == _MYSQL_TIME:  # which may be negative, or longer than a day
                columns[place], dtype = sa.func.concat(columns[place]), pa.string()
            else:
                dtype = pa.timestamp("us", "UTC") if code == _MYSQL_TIMESTAMP else fields[place].type
            fields[place] = fields[place].with_type(dtype)

        wanted, highest = sa.true(), None
        if (cursor := next((c for c in source.columns if selection.is_cursor(c.name)), None)) is not None:
            wanted, highest = self._increment(cursor, selection.since)
        count = execute(sa.select(sa.func.count()).select_from(source).where(wanted)).scalar_one()

        def batches() -> Iterator[Any]:
            with execute(sa.select(*columns).where(wanted), execution_options={"stream_results": True}) as result:
                stream: Any = getattr(result.cursor, "_result", None)
                try:
                    yield from result.partitions(_BATCH_ROWS)
                except sa.exc.DBAPIError:
                    with suppress(AttributeError):  # or PyMySQL prints tracebacks as it drains the lost connection
                        stream.unbuffered_active = False
                    raise

        converter = Converter([f.with_type(pa.string()) if selection.wants_text(f.name) else f for f in fields])
        rows = converter.write(path, declared, batches)
        return Extract(rows, count, [field.name for field in fields], converter.unfit, highest)

    def _source(self, selection: Selection) -> tuple[Any, list[Any]]:
        """The table or query with untyped columns, so that values come as the driver has them; and its type codes."""
        query = sa.text((selection.query or "").replace(":", r"\:") + "\n")

        def source(names: Iterable[str]) -> Any:
            columns: list[Any] = [sa.column(sa.quoted_name(name, quote=True)) for name in names]
            if selection.table:
                return sa.table(selection.table, *columns, schema=self._schema)
            return query.columns(*columns).subquery("source")

        with self._connection.execute(sa.select(sa.text("*")).select_from(source(())).where(sa.false())) as nothing:
            described = nothing.cursor.description or ()
        return source(column[0] for column in described), [column[1] for column in described]

    def _increment(self, cursor: Any, since: str | None) -> tuple[Any, str | None]:
        """The condition for new rows, and the highest value. That is read first, so it is never ahead of the rows."""

        def highest(*conditions: Any) -> Any:
            return self._connection.execute(sa.select(sa.func.max(cursor)).where(*conditions)).scalar()

        def bound(value: Any) -> Any:
            return sa.bindparam(None, value, sa.types.NullType())

        last, limit = highest(), latest_plausible().replace(tzinfo=None)
        if isinstance(last, date) or (isinstance(last, str) and _ISO_DATE.match(last)):
            last = highest(cursor <= bound(str(limit) if isinstance(last, str) else limit))
        if last is None:
            return sa.true(), None
        if not isinstance(last, date | int | float | Decimal | str):
            raise DatabaseFailure(f"`incremental` needs numbers, dates or text, and {cursor.name} has none of them")
        if since is None:
            return sa.true(), str(last)
        start = last.fromisoformat(since) if isinstance(last, date) else type(last)(since)
        return sa.or_(cursor >= bound(start), cursor.is_(None)), str(last)

    def _declared(self, table: str) -> tuple[DeclaredTable, dict[str, pa.DataType | None]]:
        found, comment = self._inspector.get_columns(table, self._schema), None
        with suppress(NotImplementedError):
            comment = self._inspector.get_table_comment(table, self._schema)["text"]
        columns = tuple(DeclaredColumn(c["name"], None, not c["nullable"], c.get("comment")) for c in found)
        key = tuple(self._inspector.get_pk_constraint(table, self._schema)["constrained_columns"])
        return DeclaredTable(table, columns, key, comment), {c["name"]: declared_type(c["type"]) for c in found}
