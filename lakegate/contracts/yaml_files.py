"""Reads a YAML file into a model, answering a mistake with its key and line."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.error import YAMLError

from lakegate.contracts.map_text import RoundTripMaps, SafeMaps
from lakegate.contracts.mistakes import Mistake, mistakes_in
from lakegate.contracts.suggestions import advice_on
from lakegate.errors import LakegateError


class Strict(BaseModel):
    """A block of a file that people write: an unknown key is a mistake."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, defer_build=True, coerce_numbers_to_str=True, hide_input_in_errors=True
    )


Model = TypeVar("Model", bound=BaseModel)


def read_yaml_text(path: Path) -> str | None:
    try:
        return path.read_text("utf-8-sig")
    except FileNotFoundError:
        return None
    except UnicodeDecodeError as error:
        raise LakegateError(f"{path}: byte {error.start} is not UTF-8. Save the file as UTF-8.") from None


def yaml_for(typ: Literal["safe", "rt"], pure: bool = False) -> YAML:
    """`rt` keeps lines and comments, and `safe` is quicker."""
    yaml = YAML(typ=typ, pure=pure)
    yaml.Constructor = RoundTripMaps if typ == "rt" else SafeMaps
    return yaml


def yaml_text(document: dict[str, Any]) -> str:
    """For other programs. Most read YAML 1.1, in which the text `no` needs quotes."""
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = yaml.representer.sort_base_mapping_type_on_output = False
    yaml.version = (1, 1)
    yaml.dump(document, text := io.StringIO())
    return text.getvalue().partition("---\n")[2].removesuffix("\n")


def parse_yaml(model: type[Model], text: str, path: Path) -> Model:
    try:
        return _validated(model, text, path)
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else str(path)
        problem = str(getattr(error, "problem", None) or "unreadable").partition(" with value")[0]
        raise LakegateError(f"{place}: not valid YAML ({problem}). Correct that line.") from None
    except RecursionError:
        raise LakegateError(f"{path}: its brackets or blocks are nested too deep. Correct the file.") from None
    except ValueError as error:
        raise LakegateError(f"{path}: {error}. Correct the value, or put it in quotes.") from None


def _validated(model: type[Model], text: str, path: Path) -> Model:
    try:
        return model.model_validate(_load(text) or {})
    except ValidationError as error:
        document = yaml_for("rt").load(text)
        mistakes = [_located(path, document, mistake, model) for mistake in mistakes_in(error)]
        raise LakegateError("\n".join(dict.fromkeys(mistakes))) from None


def _load(text: str) -> Any:
    """The C parser is many times quicker, but knows only YAML 1.1, in which `{header: Paid?}` is a mistake."""
    try:
        return yaml_for("safe").load(text)
    except YAMLError:
        return yaml_for("safe", pure=True).load(text)


def _located(path: Path, document: Any, mistake: Mistake, model: type[BaseModel]) -> str:
    location, message, kind = mistake
    keys, line = _locate(document, location)
    if kind == "extra_forbidden":
        message = advice_on(location, model)
    elif kind == "missing":
        message = f"add {location[-1]}"
    elif kind == "model_type":
        message = "expected a block of `key: value` lines"
    return f"{path}, line {line}: {'.'.join(keys) or 'the file'}: {message}"


def _locate(node: Any, location: Sequence[str | int]) -> tuple[list[str], int]:
    keys, line = [], 1
    for key in location:
        if isinstance(node, CommentedMap | CommentedSeq) and key in (node.lc.data or ()):
            keys.append(str(key))
            line, node = node.lc.data[key][0] + 1, node[key]
    return keys, line
