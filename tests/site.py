"""A project with a source folder beside it, and short ways to deliver, load and read."""

import shutil
import subprocess
import sys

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
        rows = self.table(name).scan().to_arrow().sort_by([("_source_file", "ascending"), ("_source_row", "ascending")])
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

    def command(self, *arguments):
        return [sys.executable, "-m", "lakegate", "--project", str(self.folder), *map(str, arguments)]

    def run(self, *arguments, **options):
        done = subprocess.run(
            self.command(*arguments), capture_output=True, text=True, stdin=subprocess.DEVNULL, **options
        )
        assert "Traceback" not in done.stderr, done.stderr
        return done
