"""A project with a source folder beside it, and short ways to deliver, load and read."""

import shutil
import subprocess
import sys
from textwrap import dedent, indent

import pytest
from ruamel.yaml import YAML

from lakegate import LoadRefused, Project


class Site:
    def __init__(self, folder):
        self.root = folder
        self.folder = folder / "project"
        self.source = folder / "source"
        self.folder.mkdir(exist_ok=True)
        self.source.mkdir(exist_ok=True)

    @property
    def contract(self):
        return self.folder / "datasets" / "shop.yaml"

    @property
    def project(self):
        return Project(self.folder)

    @property
    def store(self):
        return self.project.workspace.store

    def files(self):
        """Everything in the project's folder and its store."""
        store = self.store
        return {*map(str, self.folder.rglob("*")), *(url for url, _ in store.find(store.root))}

    def configure(self, variables=None, **settings):
        """Adds blocks to lakegate.yaml, and variables to .env."""
        path = self.folder / "lakegate.yaml"
        YAML().dump({**(YAML().load(path) if path.exists() else {}), **settings}, path)
        with (self.folder / ".env").open("a") as file:
            file.writelines(f"{name}='{value}'\n" for name, value in (variables or {}).items())

    def move(self, keep_original=False):
        """Goes on in a moved or copied project folder."""
        target = self.folder.with_name(f"{self.folder.name}+")
        (shutil.copytree if keep_original else shutil.move)(self.folder, target)
        self.folder = target

    def deliver(self, name, content):
        path = self.source / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def load(self, source=None, **options):
        return self.project.load(self.source if source is None else source, dataset="shop", **options)

    def refused(self, source=None, **options):
        """The refusal, having checked that it left every table and the contract as they were."""
        before = self.state()
        with pytest.raises(LoadRefused) as refusal:
            self.load(source, **options)
        assert self.state() == before
        return refusal.value

    def state(self):
        catalog = self.project.workspace.catalog
        tables = {name: catalog.table(name).metadata_location for name in catalog.identifiers()}
        return tables, self.contract.exists() and self.contract.read_text()

    def table(self, name="orders"):
        return self.project.workspace.catalog.table(f"raw.shop.{name}")

    def rows(self, name="orders", lineage=False):
        """Read by pyiceberg, in the order of file and line."""
        rows = self.table(name).scan().to_arrow()
        order = [one for one in ("_source_file", "_source_row", "_source_item") if one in rows.column_names]
        rows = rows.sort_by([(one, "ascending") for one in order])
        own = [column for column in rows.column_names if lineage or not column.startswith("_source_")]
        return [tuple(row.values()) for row in rows.select(own).to_pylist()]

    def types(self, name="orders"):
        fields = self.table(name).schema().fields
        return {field.name: str(field.field_type) for field in fields if not field.name.startswith("_source_")}

    def edit(self, name="orders", columns=None, **settings):
        """Changes a table's settings in the contract, and replaces the given columns."""
        yaml = YAML()
        document = yaml.load(self.contract)
        document["tables"][name].update(settings)
        document["tables"][name]["columns"].update(columns or {})
        yaml.dump(document, self.contract)

    def state_tables(self, text):
        """Writes a contract with these tables, which are given as YAML."""
        self.contract.parent.mkdir(exist_ok=True)
        self.contract.write_text(f"source: ../source\ntables:\n{indent(dedent(text), '  ')}\n")

    def rewrite(self, old, new):
        """Edits the contract's text, as a person would."""
        text = self.contract.read_text()
        assert old in text, text
        self.contract.write_text(text.replace(old, new, 1))

    def left_out(self, kind, columns="line, reason, raw"):
        """`kind` is rejects or skipped."""
        return self.project.sql(f"SELECT {columns} FROM raw.shop._{kind} ORDER BY ALL").rows()

    def require_provable(self):
        """The tables are what their files give, and come back the same from bronze alone."""
        assert [finding for finding in self.project.verify().findings if finding.kind != "source"] == []
        names = [table.name for table in self.project.tables()]
        before = [sorted(self.rows(name, lineage=True), key=repr) for name in names]
        assert self.project.rebuild().success
        assert [sorted(self.rows(name, lineage=True), key=repr) for name in names] == before

    def command(self, *arguments):
        return [sys.executable, "-m", "lakegate", "--project", str(self.folder), *map(str, arguments)]

    def run(self, *arguments, **options):
        done = subprocess.run(
            self.command(*arguments), capture_output=True, text=True, stdin=subprocess.DEVNULL, **options
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done
