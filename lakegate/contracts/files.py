"""A project's `datasets/` folder: reading contracts, and rewriting them with people's comments kept."""

import io
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from lakegate.contracts.map_text import with_maps_as_written
from lakegate.contracts.model import Contract
from lakegate.contracts.names import fold
from lakegate.contracts.yaml_files import parse_yaml, read_yaml_text, yaml_for
from lakegate.durable import write_atomically
from lakegate.errors import BrokenContract, LakegateError, UsageError

SHIPPED_SCHEMA = Path(__file__).with_name("contract.schema.json")
_SCHEMA_COPY = ".contract.schema.json"
_DRAFT_NOTE = (
    f"yaml-language-server: $schema=./{_SCHEMA_COPY}\n"
    "A guessed type widens when a value needs it. Remove `guessed` to reject rows that do not fit instead."
)
_LAST_KEYS = ("tables", "columns")


@dataclass(frozen=True)
class Dataset:
    name: str
    """That of its file, and so unique in a project: `genomes`, or `lab.genomes` beside another tenant's `genomes`."""
    contract: Contract
    path: Path
    text: str | None
    """The file as it was read; None until a first load writes it."""

    @property
    def short_name(self) -> str:
        """Its name within its tenant."""
        return self.name.rpartition(".")[2]

    @property
    def namespace(self) -> str:
        return f"{self.contract.tenant}.{self.short_name}"

    @property
    def shown_path(self) -> str:
        return f"{self.path.parent.name}/{self.path.name}"

    def identifier(self, table: str) -> str:
        return f"{self.namespace}.{table}"

    def render(self, contract: Contract) -> str:
        """The file's text with only the settings changed in which `contract` differs."""
        yaml = yaml_for("rt")
        yaml.width, yaml.preserve_quotes = sys.maxsize, True
        yaml.indent(mapping=2, sequence=4, offset=2)
        document = yaml.load(self.text or "")
        if document is None:
            document = _styled({"format_version": contract.format_version, **_settings(contract)})
            document.yaml_set_start_comment(self.text or _DRAFT_NOTE)
        else:
            old, new = _settings(self.contract), _settings(contract)
            _move_tables(document, old, new)
            _apply(document, old, new)
        text = io.StringIO()
        yaml.dump(document, text)
        tables = (*self.contract.tables.values(), *self.contract.dropped.values())
        has_maps = any(column.map for table in tables for column in table.columns.values())
        return with_maps_as_written(text.getvalue(), self.text) if self.text and has_maps else text.getvalue()

    def save(self, contract: Contract) -> "Dataset":
        saved = self
        if self.text is None or contract != self.contract:
            text = self.render(contract)
            write_atomically(self.path, text.encode())
            saved = Dataset(self.name, contract, self.path, text)
        if _SCHEMA_COPY in (saved.text or ""):
            _renew_schema(self.path.with_name(_SCHEMA_COPY))
        return saved


@dataclass(frozen=True)
class Datasets:
    folder: Path

    def files(self) -> list[Path]:
        return sorted(path for path in self.folder.glob("[!.]*") if path.suffix.lower() in (".yaml", ".yml"))

    def names(self) -> list[str]:
        return sorted({path.stem for path in self.files()})

    def path(self, name: str) -> Path:
        return next((path for path in self.files() if path.stem == name), self.folder / f"{name}.yaml")

    def find(self, name: str) -> Dataset | None:
        """The dataset whose file has exactly this name."""
        try:
            return self._read(name)
        except LakegateError as error:
            raise BrokenContract(str(error), name) from None

    def _read(self, name: str) -> Dataset | None:
        files, (tenant, _, short) = self.files(), name.rpartition(".")
        if not (own := [path for path in files if path.stem == name]):
            return None
        path = own[0]
        if short != fold(short):
            raise LakegateError(f"{path}: a dataset is named by its file; rename it to {fold(name)}.yaml.")
        text = read_yaml_text(path) or ""
        dataset = Dataset(name, _parsed(text, path), path, text)
        if tenant not in ("", dataset.contract.tenant):
            raise LakegateError(
                f"{path}: its tenant is {dataset.contract.tenant}. Rename it to {dataset.namespace}.yaml."
            )
        if others := [one for one in files if one != path and one.stem in (name, dataset.namespace)]:
            raise LakegateError(f"{path} and {others[0].name} both state {dataset.namespace}. Remove one.")
        return dataset

    def namesakes(self, short_name: str) -> list[Dataset]:
        """The datasets of this name in all tenants."""
        return [found for name in self.names() if name.rpartition(".")[2] == short_name and (found := self.find(name))]

    def name_for(self, text: str, tenant: str | None = None) -> str:
        """The file's name for what a person calls `name` or `tenant.name`, whether or not it exists yet."""
        first, _, last = text.rpartition(".")
        if first and fold(text) not in self.names() and self.namesakes(fold(last)):
            text, tenant = last, fold(first)
        namesakes = self.namesakes(name := fold(text))
        meant = [dataset for dataset in namesakes if tenant in (None, dataset.contract.tenant)]
        if len(meant) > 1:
            raise UsageError(f"{name} could be {' or '.join(one.namespace for one in meant)}. Name it with its tenant.")
        return meant[0].name if meant else f"{tenant}.{name}" if namesakes else name

    def named(self, text: str) -> Dataset:
        """The dataset that a person means. A name that two tenants have is refused without its tenant."""
        return self.get(self.name_for(text))

    def get(self, name: str) -> Dataset:
        """The dataset with this `Dataset.name`, or else with this namespace."""
        if dataset := self.find(name) or self.find(self.name_for(name)):
            return dataset
        known = ", ".join(self.names()) or "none yet; `lakegate load SOURCE` makes one"
        raise UsageError(f"There is no dataset {name} in {self.folder}. Datasets: {known}.")

    def all(self) -> list[Dataset]:
        return [dataset for name in self.names() if (dataset := self.find(name))]


def _renew_schema(copy: Path) -> None:
    """Editors find a copy beside the contracts offline and in any checkout. No load needs it, so none fails for it."""
    with suppress(OSError):
        schema = SHIPPED_SCHEMA.read_bytes()
        if not copy.exists() or copy.read_bytes() != schema:
            write_atomically(copy, schema)


@lru_cache(maxsize=1024)
def _parsed(text: str, path: Path) -> Contract:
    """Loads and sensors look at the same contracts again and again."""
    return parse_yaml(Contract, text, path)


def _settings(contract: Contract) -> dict[str, Any]:
    return contract.model_dump(mode="json", exclude_defaults=True)


def _styled(value: Any, one_line: bool = False, key: str = "") -> Any:
    """A value as people would type it: one line for a column, a gate or a list of names."""
    # Between braces, YAML 1.1 and 1.2 differ on ? and :, but they read double quotes alike. `source` is not in braces.
    if isinstance(value, str) and (not value.isprintable() or (key != "source" and {"?", ":"} & set(value))):
        return DoubleQuotedScalarString(value)
    node: Any = value
    if isinstance(value, dict):
        node = CommentedMap(
            (_styled(name), _styled(item, key == "columns", name))
            for name, item in sorted(value.items(), key=lambda pair: not (one_line and pair[0] == "check"))
        )
    elif isinstance(value, list):
        node = CommentedSeq(_styled(item, one_line=True) for item in value)
        one_line = key != "gates"
    if one_line and node is not value:
        node.fa.set_flow_style()
    return node


def _move_tables(document: CommentedMap, old: dict[str, Any], new: dict[str, Any]) -> None:
    """A table that is dropped, or comes back, takes its comments along."""
    for giver, taker in (("tables", "dropped"), ("dropped", "tables")):
        for name in [name for name in old.get(giver, {}) if name in new.get(taker, {})]:
            document[taker] = block = document.get(taker) or CommentedMap()
            block[name], old.setdefault(taker, {})[name] = document[giver].pop(name), old[giver].pop(name)
            if comment := document[giver].ca.items.pop(name, None):
                block.ca.items[name] = comment


def _apply(node: CommentedMap, old: dict[str, Any], new: dict[str, Any], key: str = "") -> None:
    for name in old.keys() - new.keys():
        node.pop(name, None)
    for place, (name, value) in enumerate(new.items()):
        if name in old and value == old[name]:
            continue
        if isinstance(value, dict) and isinstance(node.get(name), CommentedMap) and node[name]:
            _apply(node[name], old.get(name, {}), value, name)
        elif key == "columns" and name not in node and place < len(node):  # a rollback brings one back
            node.insert(place, name, _styled(value, True, name))
        elif name in node or key in _LAST_KEYS:
            node[name] = _styled(value, key == "columns", name)
        else:
            last = next((at for at, other in enumerate(node) if other in _LAST_KEYS), len(node))
            node.insert(last, _styled(name), _styled(value, key=name))
