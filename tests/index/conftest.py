import json

import duckdb
import pytest

from lakegate.index.build import IndexRequest, build_index

PROFILE = """
NAME = "shop"
SOURCES = [
    {"id": "orders", "format": "jsonl", "glob": "{year}/orders_{year}*.jsonl", "mapper": "map_order", "batch": 10},
    {"id": "legacy", "format": "json_array", "glob": "legacy/*.json", "mapper": "map_order"},
    {"id": "notes", "format": "xml_dir", "glob": "notes_*", "mapper": "map_note"},
]
TABLES = {
    "orders": {"columns": {"id": "INTEGER PRIMARY KEY", "total": "DECIMAL(10,2)", "file": "VARCHAR"}},
    "customers": {"columns": {"name": "TEXT PRIMARY KEY", "city": "VARCHAR"}},
    "items": {"columns": {"order_id": "BIGINT", "sku": "VARCHAR"}},
}
INDEXES = [("items", ["order_id", "sku"])]


def map_order(record, path):
    if record.get("void"):
        return {}
    if "raw" in record:
        return record["raw"]
    return {
        "orders": [{"id": record["id"], "total": record.get("total"), "file": path.name}],
        "customers": [{"name": record["who"], "city": record.get("city")}] if "who" in record else [],
        "items": [{"order_id": record["id"], "sku": sku} for sku in record.get("skus", ())],
    }


def map_note(root, path):
    return {"notes": [{"path": path, "text": root.xpath("string(text)"), "size": len(root)}]}
"""


class Corpus:
    def __init__(self, site):
        self.site, self.root = site, site.source
        self.profile, self.database = site.folder / "profile.py", site.root / "out" / "shop.duckdb"
        self.manifest = self.database.with_name("shop.manifest.json")
        self.profile.write_text(PROFILE)

    def orders(self, name, *records, year=2024):
        lines = (record if isinstance(record, str) else json.dumps(record) for record in records)
        return self.site.deliver(f"{year}/orders_{year}{name}.jsonl", "\n".join(lines) + "\n")

    def edit(self, old, new):
        assert old in self.profile.read_text()
        self.profile.write_text(self.profile.read_text().replace(old, new))

    def index(self, **options):
        return build_index(IndexRequest(self.profile, self.root, **{"database": self.database, "workers": 1} | options))

    def rows(self, query, database=None):
        with duckdb.connect(database or self.database, read_only=True) as sql:
            return sql.execute(query).fetchall()

    def everything(self, database=None, order=""):
        return {table: self.rows(f"FROM {table} {order}", database) for table in ("orders", "customers", "items")}

    def arguments(self):
        return ["index", "--profile", self.profile, "--data-root", self.root, "--db", self.database]


@pytest.fixture
def corpus(site):
    return Corpus(site)
