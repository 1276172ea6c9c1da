"""What discovery has to open a file for. Each answer is plain JSON, so that it can be cached."""

from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from lakegate.readers.chunks import DeclaredTable
from lakegate.readers.formats import FORMATS, format_by_magic
from lakegate.sources.archives import zip_members
from lakegate.sources.opening import Opener
from lakegate.sources.paths import natural_order
from lakegate.sources.units import Unit


def member_names(opener: Opener, unit: Unit, path: Path) -> list[str]:
    return sorted(zip_members(path, unit.location, opener.folder), key=natural_order)


def part_names(opener: Opener, unit: Unit, path: Path) -> list[str]:
    return FORMATS[unit.format].parts(opener.input(unit, path))


def format_name(opener: Opener, unit: Unit, path: Path) -> str:
    with opener.input(unit, path).path.open("rb") as file:
        return format_by_magic(file.read(64)).name


def declarations(opener: Opener, unit: Unit, path: Path) -> str:
    return _declared_tables().dump_json(FORMATS[unit.format].declared(opener.input(unit, path))).decode()


def parse_declarations(text: str) -> list[DeclaredTable]:
    return _declared_tables().validate_json(text)


@cache
def _declared_tables() -> TypeAdapter[list[DeclaredTable]]:
    return TypeAdapter(list[DeclaredTable])
