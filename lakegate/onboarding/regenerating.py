"""Writes generated files again without losing what a person wrote. A digest in each tells whether it was edited."""

import hashlib
import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from lakegate.contracts.yaml_files import read_yaml_text
from lakegate.durable import write_atomically

_KEPT = "kept, since it was edited"
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_START = "<!-- lakegate: generated from here; write above or below. {} -->\n"
_END = "<!-- lakegate: to here -->"
_BLOCK = re.compile(_START.format("([0-9a-f ]+)") + f"(.*?)(?={_END})", re.S)
_DESCRIBED = re.compile(r"^(\| `[^`]+` \| `[^`]+` \| (?:yes|no) \|)(.*)\|$", re.M)
_STAMP = "# `lakegate onboard` renews this file until it is edited. {}\n"


def _digest(text: str, length: int = 10) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def _save(path: Path, text: str) -> str:
    old = read_yaml_text(path)
    if old != text:
        write_atomically(path, text.encode())
    return "written" if old is None else "unchanged" if old == text else "updated"


def renew_python(path: Path, code: str) -> str:
    stamp, _, old = (read_yaml_text(path) or "").partition("\n")
    if path.exists() and f"{stamp}\n" != _STAMP.format(_digest(old)):
        return _KEPT
    return _save(path, _STAMP.format(_digest(code)) + code)


def renew_notebook(path: Path, cells: Sequence[tuple[str, str]]) -> str:
    """Each cell is its type and its source. Outputs, which hold rows, are not saved, and do not count as edits."""
    nbformat, stamp = import_module("nbformat"), _digest("\n".join(source for _, source in cells))
    if path.exists():
        try:
            old = nbformat.read(path, as_version=4)
        except (ValueError, AttributeError, nbformat.ValidationError):
            return _KEPT
        if _digest("\n".join(cell.source for cell in old.cells)) != old.metadata.get("lakegate"):
            return _KEPT
        if old.metadata["lakegate"] == stamp:
            return "unchanged"
    makers = {"code": nbformat.v4.new_code_cell, "markdown": nbformat.v4.new_markdown_cell}
    made = [makers[kind](source, id=f"cell-{number}") for number, (kind, source) in enumerate(cells)]
    notebook = nbformat.v4.new_notebook(cells=made, metadata={"kernelspec": _KERNEL, "lakegate": stamp})
    return _save(path, nbformat.writes(notebook) + "\n")


def renew_markdown(path: Path, opening: str, body: str) -> str:
    """Renews the generated block. Text around it stays, and so do descriptions that were typed into its tables."""
    old, body = read_yaml_text(path), f"\n{body}\n\n"
    stamp = [_digest(_without_descriptions(body)), *sorted({_digest(cell, 4) for cell in _descriptions(body).values()})]
    start = _START.format(" ".join(stamp))
    if old is None:
        return _save(path, f"{opening}\n{start}{body}{_END}\n")
    block = _BLOCK.search(old)
    if block is None or block[1].split()[0] != _digest(_without_descriptions(block[2])):
        return _KEPT
    typed = {place: cell for place, cell in _descriptions(block[2]).items() if _digest(cell, 4) not in block[1].split()}
    if not typed.keys() <= _descriptions(body, empty=True).keys():
        return _KEPT  # a description would lose its row
    return _save(path, old[: block.start()] + start + _with_descriptions(body, typed) + old[block.end() :])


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
