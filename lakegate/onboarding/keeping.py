"""Writes generated files so that nothing a person wrote is lost: a digest tells whether they have been edited."""

import hashlib
import re
from pathlib import Path
from typing import Literal

from lakegate.contracts.yaml_files import read_yaml_text
from lakegate.durable import write_atomically

Fate = Literal["written", "updated", "unchanged", "kept, since it was edited"]
KEPT: Fate = "kept, since it was edited"

_START = "<!-- lakegate: generated from here; write above or below. {} -->\n"
_END = "<!-- lakegate: to here -->"
_BLOCK = re.compile(_START.format("([0-9a-f ]+)") + f"(.*?)(?={_END})", re.S)
_DESCRIBED = re.compile(r"^(\| `[^`]+` \| `[^`]+` \| (?:yes|no) \|)(.*)\|$", re.M)
_STAMP = "# `lakegate onboard` renews this file until it is edited. {}\n"


def digest(text: str, length: int = 10) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def save(path: Path, text: str) -> Fate:
    old = read_yaml_text(path)
    if old != text:
        write_atomically(path, text.encode())
    return "written" if old is None else "unchanged" if old == text else "updated"


def keep_python(path: Path, code: str) -> Fate:
    stamp, _, old = (read_yaml_text(path) or "").partition("\n")
    if path.exists() and f"{stamp}\n" != _STAMP.format(digest(old)):
        return KEPT
    return save(path, _STAMP.format(digest(code)) + code)


def keep_markdown(path: Path, opening: str, body: str) -> Fate:
    """Renews the generated block. Text around it stays, and so do descriptions that were typed into its tables."""
    old = read_yaml_text(path)
    stamp = [digest(_without_descriptions(body)), *sorted({digest(cell, 4) for cell in _descriptions(body).values()})]
    start = _START.format(" ".join(stamp))
    if old is None:
        return save(path, f"{opening}\n{start}{body}{_END}\n")
    block = _BLOCK.search(old)
    if block is None or block[1].split()[0] != digest(_without_descriptions(block[2])):
        return KEPT
    typed = {place: cell for place, cell in _descriptions(block[2]).items() if digest(cell, 4) not in block[1].split()}
    if not typed.keys() <= _descriptions(body, empty=True).keys():
        return KEPT  # a description would lose its row
    return save(path, old[: block.start()] + start + _with_descriptions(body, typed) + old[block.end() :])


def _without_descriptions(body: str) -> str:
    return _DESCRIBED.sub(r"\1|", body)


def _place(body: str, row: re.Match[str]) -> tuple[str, str]:
    """The heading above a row, and the row's column."""
    heading = body.rfind("\n## ", 0, row.start()) + 1
    return body[heading : body.find("\n", heading)], row[1].split("`")[1]


def _descriptions(body: str, empty: bool = False) -> dict[tuple[str, str], str]:
    return {_place(body, row): row[2].strip() for row in _DESCRIBED.finditer(body) if empty or row[2].strip()}


def _with_descriptions(body: str, cells: dict[tuple[str, str], str]) -> str:
    return _DESCRIBED.sub(lambda row: f"{row[1]} {cell} |" if (cell := cells.get(_place(body, row))) else row[0], body)
