"""Makes contract.schema.json, with which editors complete and check a contract. `make reference` writes it again."""

import ast
import inspect
import json
from functools import partial
from itertools import pairwise
from typing import Any, cast

from pydantic import BaseModel

from lakegate.contracts.api_settings import ApiSettings, Incremental, OAuthSettings
from lakegate.contracts.columns import ColumnContract
from lakegate.contracts.files import SHIPPED_SCHEMA
from lakegate.contracts.model import Contract, TableContract
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.contracts.reshaping import Parent, Unpivot

BLOCKS: dict[type[BaseModel], str] = {
    Contract: "The dataset",
    TableContract: "A table",
    ColumnContract: "A column",
    ReaderSettings: "reader",
    Unpivot: "unpivot",
    Parent: "parent",
    Incremental: "incremental",
    ApiSettings: "api",
    OAuthSettings: "oauth",
}
"""The blocks whose settings have docstrings for users, each with its heading in the manual."""
_TEXT = ["string", "number"]
_YES_OR_NO = [True, False, "yes", "no", "on", "off"]
_ALSO = {"Contract": "null", "TableContract": "null", "ColumnContract": "string"}
"""The blocks that may be left empty, or be only a type."""
_line = partial(json.dumps, separators=(",", ":"))


def meanings(model: type[BaseModel]) -> dict[str, str]:
    """The docstring of each setting. Pydantic could read them too, but would do so at every start."""
    found = {}
    for own in (one for one in model.__mro__ if one.__module__.startswith("lakegate.")):
        (definition,) = ast.parse(inspect.getsource(own)).body
        for setting, text in pairwise(cast(ast.ClassDef, definition).body):
            match setting, text:
                case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(words))):
                    found[name] = " ".join(words.split())
    return found


def schema_text() -> str:
    """A line for each kind of block. The model's own schema knows nothing of what its validators let through."""
    schema = Contract.model_json_schema()
    blocks = {"Contract": schema, **schema.pop("$defs")}
    for name, block in blocks.items():
        if not block:  # any JSON value
            continue
        del block["title"]
        block.pop("description", None)  # a class's docstring is not written for users
        block["type"] = ["object", _ALSO[name]] if name in _ALSO else "object"
        block["properties"] = {key: _as_written(setting) for key, setting in block["properties"].items()}
    for model in BLOCKS:
        for key, meaning in meanings(model).items():
            blocks[model.__name__]["properties"][key]["description"] = meaning
    blocks["ColumnContract"]["properties"]["map"]["additionalProperties"] = {"type": [*_TEXT, "boolean", "null"]}
    blocks["ReaderSettings"]["properties"]["nulls"]["type"] = "array"
    for name in ("ApiSettings", "EndpointSettings"):
        blocks[name]["properties"]["headers"] = {"type": "object", "additionalProperties": {"type": _TEXT}}
        method = blocks[name]["properties"]["method"]
        method["enum"] += [word.lower() for word in method["enum"] if word]
    top = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "lakegate contract"} | blocks.pop("Contract")
    lines = ",\n".join(f"{_line(name)}:{_line(block)}" for name, block in blocks.items())
    return f'{_line(top)[:-1]},"$defs":{{\n{lines}\n}}}}\n'


def _as_written(setting: dict[str, Any]) -> dict[str, Any]:
    """A number may stand for text, and one text for a list of them."""
    setting = {
        key: _as_written(value) if key in ("items", "additionalProperties") and isinstance(value, dict) else value
        for key, value in setting.items()
        if key not in ("title", "discriminator") and value not in (None, [], {})
    }
    if choices := [_as_written(choice) for choice in setting.pop("anyOf", ())]:
        if choices[1:] != [{"type": "null"}] or "$ref" in choices[0]:
            return setting | {"anyOf": choices}
        listed = "enum" if "enum" in choices[0] else "type"
        given = choices[0][listed] if isinstance(choices[0][listed], list) else [choices[0][listed]]
        return setting | choices[0] | {listed: [*given, None if listed == "enum" else "null"]}
    if "$ref" in setting:
        return {"$ref": setting["$ref"]}
    if setting.get("type") == "boolean":
        setting["enum"] = _YES_OR_NO
    if setting.keys() & {"enum", "const"}:
        del setting["type"]
    elif setting.get("type") == "string":
        setting["type"] = _TEXT
    elif setting.get("items") == {"type": _TEXT}:
        setting["type"] = ["array", "string"]
    return setting


if __name__ == "__main__":
    SHIPPED_SCHEMA.write_text(schema_text(), "utf-8")
