"""A column's `map` is text, exactly as it is written: YAML would read `08001` as 8001, and `1.10` as 1.1."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import ConstructorError, RoundTripConstructor, SafeConstructor
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

_TEXT, _NULL, _MERGE = (f"tag:yaml.org,2002:{name}" for name in ("str", "null", "merge"))
_ANCHOR = re.compile(r"[&*][\w-]+")


class SafeMaps(SafeConstructor):
    def construct_document(self, node: Node) -> Any:
        for _, _, block in _maps(node):
            for key, value in _pairs(block):
                if getattr(block, "flow_style", None) and value.tag == _NULL and not value.value:
                    problem = f"{key.value} has no value in its map; put a text with a comma in quotes, or write null"
                    raise ConstructorError(problem=problem, problem_mark=key.start_mark)
                for scalar in (key,) if value.tag == _NULL else (key, value):
                    if isinstance(scalar, ScalarNode):
                        scalar.tag = _TEXT
        return super().construct_document(node)


class RoundTripMaps(SafeMaps, RoundTripConstructor):
    pass


def with_maps_as_written(new: str, old: str) -> str:
    """Writing a file changes its maps' quotes, spaces and line breaks. Each that still says the same gets them back."""
    before = {place: (key, block) for place, key, block in _maps(YAML().compose(old))}
    after = {key.end_mark.index: (place, key, block) for place, key, block in _maps(YAML().compose(new))}
    for start, (place, key, block) in sorted(after.items(), reverse=True):
        if place not in before or _content(block) != _content(before[place][1]):
            continue
        old_key, old_block = before[place]
        written, end = old[old_key.end_mark.index : _end(old, old_key, old_block)], _end(new, key, block)
        if _ANCHOR.findall(written) != _ANCHOR.findall(new[start:end]):  # the column that had the anchor is gone
            continue
        if shift := key.start_mark.column - old_key.start_mark.column:  # the file was indented otherwise
            written = re.sub(r"\n( +)", lambda line: "\n" + " " * (len(line[1]) + shift), written)
        new = new[:start] + written + new[end:]
    return new


def _maps(document: Node | None) -> Iterator[tuple[Sequence[str], Node, Node]]:
    """The table and column of each map, with the nodes of its key and its block."""
    for section, tables in _pairs(document):
        for name, table in _pairs(tables) if section.value in ("tables", "dropped") else ():
            for columns in (value for key, value in _pairs(table) if key.value == "columns"):
                for column, settings in _pairs(columns):
                    place = (str(name.value), str(column.value))
                    yield from ((place, key, block) for key, block in _pairs(settings) if key.value == "map")


def _pairs(node: Node | None) -> Iterator[tuple[Node, Node]]:
    """A block's keys and values, with those that `<<` merges into it."""
    for key, value in node.value if isinstance(node, MappingNode) else ():
        if key.tag == _MERGE and not isinstance(value, ScalarNode):
            for merged in value.value if isinstance(value, SequenceNode) else [value]:
                yield from _pairs(merged)
        else:
            yield key, value


def _content(block: Node) -> tuple[object, dict[str, str | None]]:
    pairs = {key.value: None if value.tag == _NULL else value.value for key, value in _pairs(block)}
    return getattr(block, "flow_style", None), pairs


def _end(text: str, key: Node, block: Node) -> int:
    """Where a map's own text ends. The marks of a block and of an empty value reach into whatever follows them."""
    if not isinstance(block, MappingNode) or block.start_mark.index < key.end_mark.index:  # an alias has no text
        return int(key.end_mark.index)
    if block.flow_style:
        return int(block.end_mark.index)
    last = max(node.end_mark.index for pair in block.value for node in pair if node.tag != _NULL or node is pair[0])
    return f"{text}\n".index("\n", len(text[:last].rstrip()))
