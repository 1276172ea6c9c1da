"""Snippets for the engines that are set up in Python: pyiceberg, polars, pandas and Spark."""

import json
from collections.abc import Mapping

from lakegate.lake.sql_catalog import NAME, sqlite_uri
from lakegate.upkeep.connect.connection import Connection, Secret, spelled

_ICEBERG = "1.10.2"
_JDBC_DRIVERS = {"SQLite": "org.xerial:sqlite-jdbc:3.46.1.3", "PostgreSQL": "org.postgresql:postgresql:42.7.4"}


def _text(value: str) -> str:
    return json.dumps(value, ensure_ascii=False)


def _settings(settings: Mapping[str, str]) -> list[str]:
    lines = [
        f"    {_text(name)}: {spelled(value, _text, lambda variable: f'os.environ[{_text(variable)}]', ' + ')},"
        for name, value in settings.items()
    ]
    return ["settings = {", *lines, "}"]


def pyiceberg_settings(connection: Connection) -> dict[str, str]:
    catalog, settings = connection.catalog, {"type": "sql"}
    if catalog.file:
        settings["uri"] = sqlite_uri(catalog.file)
    elif connection.database:
        settings["uri"] = connection.database.set(drivername="postgresql+psycopg2").render_as_string()
    else:
        settings["type"] = catalog.kind.lower()
    if region := connection.properties.get("s3.region"):
        # pyiceberg's default sends uploads in a form that some S3 servers refuse.
        settings |= {"client.region": region, "py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO"}
    return settings | connection.properties


def _catalog(connection: Connection) -> list[str]:
    return [
        "from pyiceberg.catalog import load_catalog",
        "",
        *(["# The driver reads the database's password from PGPASSWORD."] if connection.database else []),
        *_settings(pyiceberg_settings(connection)),
        f"catalog = load_catalog({_text(NAME)}, **settings)",
        f"table = catalog.load_table({_text('.'.join(connection.example))})",
    ]


def pyiceberg(connection: Connection) -> list[str]:
    return ["import os", "", *_catalog(connection), "print(table.scan(limit=10).to_arrow())"]


def polars(connection: Connection) -> list[str]:
    last = "print(pl.scan_iceberg(table).head(10).collect())"
    return ["import os", "", "import polars as pl", *_catalog(connection), last]


def pandas(connection: Connection) -> list[str]:
    why = "# With Arrow's types, since numpy's would turn whole numbers into floats wherever there is a null."
    frame = "frame = table.scan().to_arrow().to_pandas(types_mapper=pd.ArrowDtype)"
    return [
        "import os",
        "",
        "import pandas as pd",
        *_catalog(connection),
        why,
        frame,
        "print(frame.head(10).to_string())",
    ]


def jdbc_properties(connection: Connection) -> dict[str, str]:
    if not (database := connection.database):
        return {"uri": f"jdbc:sqlite:{connection.catalog.file}"}
    address = database.create("postgresql", None, None, database.host, database.port, database.database, database.query)
    return {"uri": f"jdbc:{address}", "jdbc.user": database.username or "", "jdbc.password": Secret("${PGPASSWORD}")}


def spark(connection: Connection) -> list[str]:
    kind, own = connection.catalog.kind, dict(connection.properties)
    packages = [f"org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:{_ICEBERG}"]
    own |= {"type": "jdbc", **jdbc_properties(connection)} if kind in _JDBC_DRIVERS else {"type": kind.lower()}
    if kind in _JDBC_DRIVERS:
        packages.append(_JDBC_DRIVERS[kind])
    if kind == "SQLite":  # Iceberg's check for the catalog's own tables would lock out every other writer
        own |= {"jdbc.init-catalog-tables": "false", "jdbc.busy_timeout": "60000"}
    if region := own.pop("s3.region", None):
        packages.append(f"org.apache.iceberg:iceberg-aws-bundle:{_ICEBERG}")
        own |= {"io-impl": "org.apache.iceberg.aws.s3.S3FileIO", "client.region": region}
        own["s3.path-style-access"] = str("s3.endpoint" in own).lower()
    own["cache-enabled"] = "false"  # or Spark would go on showing a table as it was before a load
    settings = {
        "spark.jars.packages": ",".join(packages),
        "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
        "spark.sql.defaultCatalog": NAME,
        f"spark.sql.catalog.{NAME}": "org.apache.iceberg.spark.SparkCatalog",
        **{f"spark.sql.catalog.{NAME}.{name}": value for name, value in own.items()},
    }
    example = ".".join(f"`{part}`" for part in connection.example)
    return [
        *("import os", "", "from pyspark.sql import SparkSession", ""),
        *_settings(settings),
        "spark = SparkSession.builder.config(map=settings).getOrCreate()",
        f"spark.table({_text(example)}).show(10)",
    ]
