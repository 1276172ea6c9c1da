"""A project's `datasets/` folder: reading contracts, and rewriting them with people's comments kept."""

import io
import sys
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from lakegate.contracts.model import Contract
from lakegate.contracts.names import fold
from lakegate.contracts.yaml_files import parse_yaml, read_yaml_text
from lakegate.durable import write_atomically
from lakegate.errors import LakegateError, UsageError

_DRAFT_NOTE = "A guessed type widens when a value needs it. Remove `guessed` to reject rows that do not fit instead."
_LAST_KEYS = ("tables", "columns")


@dataclass(frozen=True)
class Dataset:
    name: str
    contract: Contract
    path: Path
    text: str | None
    """The file as it was read; None until a first load writes it."""

    @property
    def namespace(self) -> str:
        return f"{self.contract.tenant}.{self.name}"

    @property
    def shown_path(self) -> str:
        return f"{self.path.parent.name}/{self.path.name}"

    def identifier(self, table: str) -> str:
        return f"{self.namespace}.{table}"

    def render(self, contract: Contract) -> str:
        """The file's text with only the settings changed in which `contract` differs."""
        yaml = YAML()
        yaml.width, yaml.preserve_quotes = sys.maxsize, True
        yaml.indent(mapping=2, sequence=4, offset=2)
        document = yaml.load(self.text or "")
        if document is None:
            document = _styled({"format_version": contract.format_version, **_settings(contract)})
            document.yaml_set_start_comment(self.text or _DRAFT_NOTE)
        else:
            _apply(document, _settings(self.contract), _settings(contract))
        text = io.StringIO()
        yaml.dump(document, text)
        return text.getvalue()

    def save(self, contract: Contract) -> "Dataset":
        if self.text is not None and contract == self.contract:
            return self
        text = self.render(contract)
        write_atomically(self.path, text.encode())
        return Dataset(self.name, contract, self.path, text)


@dataclass(frozen=True)
class Datasets:
    folder: Path

    def names(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("*.yaml") if not path.name.startswith("."))

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.yaml"

    def find(self, name: str) -> Dataset | None:
        if name not in self.names():
            return None
        path = self.path(name)
        if name != fold(name):
            raise LakegateError(f"{path}: a dataset is named by its file; rename it to {fold(name)}.yaml.")
        text = read_yaml_text(path) or ""
        return Dataset(name, _parsed(text, path), path, text)

    def get(self, name: str) -> Dataset:
        """The dataset called `name` or `tenant.name`."""
        dataset = self.find(fold(name.rpartition(".")[2]))
        if dataset is None:
            known = ", ".join(self.names()) or "none yet; `lakegate load SOURCE` makes one"
            raise UsageError(f"There is no dataset {name} in {self.folder}. Datasets: {known}.")
        return dataset

    def all(self) -> list[Dataset]:
        return [dataset for name in self.names() if (dataset := self.find(name))]


@lru_cache(maxsize=1024)
def _parsed(text: str, path: Path) -> Contract:
    """Loads and sensors look at the same contracts again and again."""
    return parse_yaml(Contract, text, path)


def _settings(contract: Contract) -> dict[str, Any]:
    return contract.model_dump(mode="json", exclude_defaults=True)


def _styled(value: Any, one_line: bool = False, key: str = "") -> Any:
    """A value as people would type it: one line for a column, a gate or a list of names."""
    if isinstance(value, str) and (not value.isprintable() or "?" in value or ":" in value.replace("://", "")):
        return DoubleQuotedScalarString(value)  # the one style that every YAML parser reads alike
    node: Any = value
    if isinstance(value, dict):
        node = CommentedMap(
            (name, _styled(item, key == "columns", name))
            for name, item in sorted(value.items(), key=lambda pair: not (one_line and pair[0] == "check"))
        )
    elif isinstance(value, list):
        node = CommentedSeq(_styled(item, one_line=True) for item in value)
        one_line = key != "gates"
    if one_line and node is not value:
        node.fa.set_flow_style()
    return node


def _apply(node: CommentedMap, old: dict[str, Any], new: dict[str, Any], key: str = "") -> None:
    for name in old.keys() - new.keys():
        node.pop(name, None)
    for name, value in new.items():
        if name in old and value == old[name]:
            continue
        if isinstance(value, dict) and isinstance(node.get(name), CommentedMap) and node[name]:
            _apply(node[name], old.get(name, {}), value, name)
        elif name in node or key in _LAST_KEYS:
            node[name] = _styled(value, key == "columns", name)
        else:
            place = next((place for place, other in enumerate(node) if other in _LAST_KEYS), len(node))
            node.insert(place, name, _styled(value, key=name))
