"""Snippets for DuckDB's and ClickHouse's shells, and Trino's catalog file."""

from collections.abc import Mapping
from urllib.parse import quote, urlsplit

from lakegate.contracts.names import quoted, sql_string
from lakegate.lake.sql_catalog import NAME
from lakegate.lake.store import is_local, plain
from lakegate.upkeep.connect.connection import Connection, Secret, spelled
from lakegate.upkeep.connect.python_engines import jdbc_properties

_PINNED = "-- A table on S3 is named by its metadata as of now. After a load, print this again."
_DUCKDB_S3 = {
    "s3.access-key-id": "KEY_ID",
    "s3.secret-access-key": "SECRET",
    "s3.session-token": "SESSION_TOKEN",
    "s3.region": "REGION",
}
_DUCKDB_REST = {"token": "TOKEN", "oauth2-server-uri": "OAUTH2_SERVER_URI", "scope": "OAUTH2_SCOPE"}
_TRINO_S3 = {
    "s3.endpoint": "s3.endpoint",
    "s3.region": "s3.region",
    "s3.access-key-id": "s3.aws-access-key",
    "s3.secret-access-key": "s3.aws-secret-key",
}
_TRINO_CATALOGS = {
    "rest": {
        "uri": "iceberg.rest-catalog.uri",
        "warehouse": "iceberg.rest-catalog.warehouse",
        "token": "iceberg.rest-catalog.oauth2.token",
        "credential": "iceberg.rest-catalog.oauth2.credential",
        "oauth2-server-uri": "iceberg.rest-catalog.oauth2.server-uri",
        "scope": "iceberg.rest-catalog.oauth2.scope",
    },
    "glue": {"s3.region": "hive.metastore.glue.region", "glue.id": "hive.metastore.glue.catalogid"},
    "jdbc": {
        "uri": "iceberg.jdbc-catalog.connection-url",
        "jdbc.user": "iceberg.jdbc-catalog.connection-user",
        "jdbc.password": "iceberg.jdbc-catalog.connection-password",
        "warehouse": "iceberg.jdbc-catalog.default-warehouse-dir",
    },
}


def _renamed(properties: Mapping[str, str], names: Mapping[str, str]) -> dict[str, str]:
    return {theirs: properties[ours] for ours, theirs in names.items() if ours in properties}


def _duck(value: str) -> str:
    return spelled(value, sql_string, "getenv('{}')".format, " || ")


def _secret(name: str, kind: str, options: Mapping[str, str]) -> str:
    return f"CREATE SECRET {name} (TYPE {kind}, {', '.join(f'{key} {value}' for key, value in options.items())});"


def duckdb(connection: Connection) -> list[str]:
    properties, lines = connection.properties, ["INSTALL iceberg;", "LOAD iceberg;"]
    if s3 := {key: _duck(value) for key, value in _renamed(properties, _DUCKDB_S3).items()}:
        if endpoint := properties.get("s3.endpoint"):
            secure = str(endpoint.startswith("https")).lower()
            s3 |= {"ENDPOINT": _duck(urlsplit(endpoint).netloc), "URL_STYLE": "'path'", "USE_SSL": secure}
        lines.append(_secret("lake_store", "s3", s3 if "KEY_ID" in s3 else {"PROVIDER": "credential_chain", **s3}))
    if connection.catalog.kind == "REST":
        login = {key: _duck(value) for key, value in _renamed(properties, _DUCKDB_REST).items()}
        if credential := properties.get("credential"):
            login["CLIENT_ID"] = f"regexp_extract({_duck(credential)}, '^([^:]*):', 1)"
            login["CLIENT_SECRET"] = f"regexp_replace({_duck(credential)}, '^[^:]*:', '')"
        *namespace, table = connection.example
        how = "SECRET lake_catalog" if login else "AUTHORIZATION_TYPE 'none'"
        return [
            *lines,
            *([_secret("lake_catalog", "iceberg", login)] if login else []),
            f"ATTACH {_duck(properties.get('warehouse', NAME))} AS {NAME} "
            f"(TYPE iceberg, ENDPOINT {_duck(properties['uri'])}, {how}, SUPPORT_NESTED_NAMESPACES true);",
            f"SELECT * FROM {NAME}.{quoted('.'.join(namespace))}.{quoted(table)} LIMIT 10;",
        ]
    for identifier, found in connection.tables():
        tenant, dataset, table = map(quoted, identifier.split(".", 2))
        place = found.location() if is_local(found.location()) else found.metadata_location
        lines += [
            f"ATTACH IF NOT EXISTS ':memory:' AS {tenant};",
            f"CREATE SCHEMA IF NOT EXISTS {tenant}.{dataset};",
            f"CREATE OR REPLACE VIEW {tenant}.{dataset}.{table} AS FROM iceberg_scan({_duck(plain(place))});",
        ]
    return [*([_PINNED] if s3 else []), *dict.fromkeys(lines)]


def _click(value: str) -> str:
    return spelled(value, lambda text: "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'", _parameter, "")


def _parameter(name: str) -> str:
    return f"{{{name}:String}}"


def clickhouse(connection: Connection) -> list[str]:
    properties, lines = connection.properties, []
    keys = [properties[name] for name in _DUCKDB_S3 if isinstance(properties.get(name), Secret)]
    if "s3.region" in properties:
        lines += [_PINNED, *(f'-- Pass --param_{key[2:-1]}="{key}".' for key in keys)]
    for identifier, table in connection.tables():
        folder = plain(table.location())
        if is_local(folder):
            source = f"icebergLocal({_click(folder)}, SETTINGS iceberg_use_version_hint = 1)"
        else:
            endpoint = properties.get("s3.endpoint") or f"https://s3.{properties['s3.region']}.amazonaws.com"
            arguments = ", ".join(map(_click, [f"{endpoint}/{quote(folder.removeprefix('s3://'))}", *keys]))
            metadata = _click(plain(table.metadata_location).removeprefix(f"{folder}/"))
            source = f"icebergS3({arguments}, SETTINGS iceberg_metadata_file_path = {metadata})"
        lines += [f"-- {identifier}", f"SELECT * FROM {source} LIMIT 10;"]
    return lines


def trino(connection: Connection) -> list[str]:
    kind, properties = connection.catalog.kind, connection.properties
    family = kind.lower() if kind in ("REST", "Glue") else "jdbc"
    settings, notes = {"connector.name": "iceberg", "iceberg.catalog.type": family}, []
    if family == "jdbc":
        properties = properties | jdbc_properties(connection)
        driver = "org.sqlite.JDBC" if kind == "SQLite" else "org.postgresql.Driver"
        settings |= {"iceberg.jdbc-catalog.catalog-name": NAME, "iceberg.jdbc-catalog.driver-class": driver}
        notes = ["# Trino has no SQLite driver: put sqlite-jdbc.jar in plugin/iceberg."] if kind == "SQLite" else []
    elif family == "rest":
        settings["iceberg.rest-catalog.nested-namespace-enabled"] = str(not connection.catalog.names.flat).lower()
        settings["iceberg.rest-catalog.security"] = "OAUTH2" if properties.keys() & {"token", "credential"} else "NONE"
    settings |= _renamed(properties, _TRINO_CATALOGS[family]) | _renamed(properties, _TRINO_S3)
    if "s3.region" in properties:
        settings |= {"fs.native-s3.enabled": "true", "s3.path-style-access": str("s3.endpoint" in properties).lower()}
    else:
        settings["fs.hadoop.enabled"] = "true"
    lines = (f"{name}={spelled(value, _escaped, '${{ENV:{}}}'.format, '')}" for name, value in settings.items())
    return [f"# etc/catalog/{NAME}.properties", *notes, *lines]


def _escaped(text: str) -> str:
    """A Java properties file is Latin-1, with escapes for the rest."""
    units = memoryview(text.encode("utf-16")).cast("H")[1:]
    return "".join(chr(unit) if 32 <= unit < 127 and chr(unit) != "\\" else f"\\u{unit:04x}" for unit in units)
