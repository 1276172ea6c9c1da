"""A database as a source: which tables are fetched, all from one snapshot."""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from urllib.parse import parse_qs

import tenacity

from lakegate.contracts.model import TableContract
from lakegate.contracts.names import fold, identity, unclaimed
from lakegate.errors import LakegateError, UsageError, missing_extra
from lakegate.lake.secrets import public_url, redact
from lakegate.sources import increments
from lakegate.sources.databases.base import Database, DatabaseFailure, Selection
from lakegate.sources.databases.new_rows import extract_new
from lakegate.sources.kinds import SourceRequest
from lakegate.sources.listing import Listing, SourceFile
from lakegate.sources.receiving import sha256_of
from lakegate.sources.units import Unit

_OWN_PARAMETERS = ("schema", "tables")
_ATTEMPTS = 3
_FILE_NAME = "database.parquet"  # not the table's name, in which a date would be taken for the file's


def list_files(request: SourceRequest) -> Listing:
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: isinstance(error, DatabaseFailure) and error.temporary),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        wait=tenacity.wait_exponential(),
        reraise=True,
    )
    fetch = _Fetch(request)
    try:
        return retrying(fetch.run)
    except DatabaseFailure as failure:
        cause = redact(" ".join(str(failure).split()).rstrip("."))
        remedy = f"It was tried {_ATTEMPTS} times; load again later." if failure.temporary else failure.remedy
        raise LakegateError(f"{public_url(request.written)}{fetch.place}: {cause}. {remedy or fetch.remedy}") from None


class _Fetch:
    def __init__(self, request: SourceRequest) -> None:
        self.request, self.stated = request, request.dataset.contract.tables
        address, _, query = request.source.partition("?")
        if address.count("@") > 1:
            raise UsageError("It is unclear where the password in this address ends. Write it as a ${VARIABLE}.")
        options = parse_qs(query)
        self.schema = options.get("schema", [None])[-1]
        self.named = [name.strip() for names in options.get("tables", ()) for name in names.split(",")]
        others = "&".join(given for given in query.split("&") if given.partition("=")[0] not in _OWN_PARAMETERS)
        self.url = f"{address}?{others}" if others else address
        self.place, self.remedy = "", "Check that the server is running, and the address, user and password."

    def run(self) -> Listing:
        with closing(_connect(self.url, self.schema)) as database:
            present = database.tables()
            chosen = self._chosen(present)
            self.remedy = "Check the table or query, and that this user may read it."
            selections = {name: _selection(table) for name, table in chosen.items()}
            database.begin(list(selections.values()))
            fetched = {name: self._file(database, name, table, selections[name]) for name, table in chosen.items()}
        files = {name: file for name, file in fetched.items() if isinstance(file, SourceFile)}
        taken = {table.source_table for table in chosen.values()}
        others = () if self.named or self.request.tables else present.keys() - taken
        return Listing(
            tuple(files.values()),
            tuple((name, "not in the contract; add it under `tables` to load it") for name in sorted(others)),
            routes={file.location: name for name, file in files.items()},
            unchanged={name: unit for name, unit in fetched.items() if isinstance(unit, Unit)},
            drafts={
                name: TableContract(source_table=t.source_table) for name, t in chosen.items() if t.source_table != name
            },
        )

    def _chosen(self, present: Mapping[str, bool]) -> dict[str, TableContract]:
        """The tables to load by their names in the lake, each with its `source_table` or `query`."""
        request, chosen = self.request, {}
        for name, table in self.stated.items():
            if not table.query:
                table = table.model_copy(update={"source_table": table.source_table or _match(name, present)})
            units = request.loaded(name) if table.source_table not in (None, *present) else ()
            if not units or any(unit.name == _FILE_NAME for unit in units):  # or else it is a table of files
                chosen[name] = table
        new = [_match(name, present) for name in (*self.named, *request.tables) if name not in chosen]
        if not (self.named or request.tables or (self.stated and not request.is_named)):
            new = [name for name, is_table in present.items() if is_table]
        for source in sorted(new, key=lambda source: source != fold(source)):  # `orders` before `_orders`
            if source not in {table.source_table for table in chosen.values()}:
                chosen[unclaimed(fold(source) or "table", chosen)] = TableContract(source_table=source)
        if request.tables:
            chosen = {name: table for name, table in chosen.items() if name in request.tables}
        missing = [table.source_table for table in chosen.values() if table.source_table not in (None, *present)]
        if missing or not chosen:
            lacking = f"no table {missing[0]}" if missing else "no tables"
            raise UsageError(
                f"{public_url(request.written)} has {lacking}. It has: {', '.join(present)[:500] or 'nothing'}. "
                "Name another schema with ?schema=NAME, or correct the name, or take the table out of the contract."
            )
        return chosen

    def _file(self, database: Database, name: str, table: TableContract, selection: Selection) -> SourceFile | Unit:
        """The table's file, or its last delivery if there is nothing to add to that."""
        request, self.place = self.request, f", table {table.source_table or name}"
        server = public_url(self.url).rpartition("@")[2].partition("?")[0]
        increment = increments.increment_of(request, name, str((server, self.schema, selection.table, selection.query)))
        path = request.folder / f"table-{increments.digest_of(name)}"
        if increment is None:
            with request.meanwhile():
                extract = database.extract(selection, path)
        else:
            selection = _with_cursor(database, selection, table, increment.settings.column)
            columns, previous = tuple(database.columns(selection)), increment.previous
            if previous and previous.columns and not set(columns) <= set(previous.columns):
                increment = replace(increment, previous=None)  # the older rows may have values in the new column
            if not (new := extract_new(database, selection, increment, request.workspace.home(request.dataset), path)):
                return increment.units[-1]
            extract, reach = new[0], new[1]._replace(columns=columns)
        for known, kind in (_stated(table, header) for header in extract.unfit):
            if kind:
                raise LakegateError(
                    f"{name}.{known} now has a value that {kind} cannot hold, such as infinity, NaN or a zero date. "
                    f"Give it `type: string` in {request.dataset.shown_path} to keep every value."
                )
        file = SourceFile(str(path), f"database:{name}", _FILE_NAME, name, path.stat().st_size, from_database=True)
        if increment is None:
            return file
        location, bookmark = increment.delivery(file.location, sha256_of(request.workspace.store, str(path)), reach)
        return replace(file, location=location, is_increment=True, bookmark=bookmark)


def _stated(table: TableContract, header: str) -> tuple[str, str | None]:
    """The name that a column of the database has in the table, and its type if the contract has it."""
    known = next((known for known, column in table.columns.items() if column.header == header), fold(header))
    return known, table.columns[known].type if known in table.columns else None


def _selection(table: TableContract) -> Selection:
    query = table.query and table.query.strip().rstrip(";")
    return Selection(table.source_table, query, lambda header: _stated(table, header)[1] == "string")


def _with_cursor(database: Database, selection: Selection, table: TableContract, column: str) -> Selection:
    headers = database.columns(selection)
    by_name = {_stated(table, header)[0]: header for header in reversed(headers)}
    if (cursor := column if column in headers else by_name.get(column)) is None:
        raise DatabaseFailure(f"it has no column {column}, which `incremental` names")
    key = [by_name[name] for name in table.key] if by_name.keys() >= set(table.key) else []
    own_key = list(database.declared(selection.table).key) if selection.table else []
    if not (table.key or table.states_columns):  # the contract is about to get the table's own
        key = own_key
    return replace(selection, cursor=cursor, key=key, repeats_keys=bool(key) and set(key) != set(own_key))


def _match(name: str, present: Mapping[str, bool]) -> str:
    """The database's spelling of a name."""
    alike = [other for other in present if identity(other) == identity(name)]
    return alike[0] if len(alike) == 1 else name


def _connect(url: str, schema: str | None) -> Database:
    dialect = url.partition(":")[0].partition("+")[0]
    try:
        if dialect in ("postgres", "postgresql"):
            from lakegate.sources.databases.postgres import Postgres

            return Postgres(url, schema)
        from lakegate.sources.databases.alchemy import Alchemy
        from lakegate.sources.databases.mysql import MySql
        from lakegate.sources.databases.sqlite import Sqlite

        return {"mysql": MySql, "mariadb": MySql, "sqlite": Sqlite}.get(dialect, Alchemy)(url, schema)
    except (TypeError, OSError) as error:  # the driver does not know an option, or cannot read a file that one names
        raise DatabaseFailure(str(error), remedy="Check the options after the ? in the address.") from None
    except ImportError as error:
        driver = (error.name or "").partition(".")[0]
        if extra := {"adbc_driver_postgresql": "postgres", "pymysql": "mysql"}.get(driver):
            raise missing_extra(f"{dialect}://", extra) from None
        raise LakegateError(
            f"{dialect}:// needs the Python module {driver}. Install the package that has it."
        ) from None
