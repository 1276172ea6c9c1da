"""How a result offers itself to be shown. `lakegate.display` registers what each kind looks like."""

import datetime
import io
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import singledispatch
from typing import Any

UNLISTED = {"listed": False}
"""The metadata of a dataclass field that `to_plain` leaves out."""


@singledispatch
def view(result: object) -> Any:
    """Anything that rich can print."""
    return to_plain(result)


class Displayed:
    """Shows well in a terminal and in a notebook."""

    def __rich__(self) -> Any:
        return view(self)

    def __repr__(self) -> str:
        return str(self._printed().export_text().rstrip())

    def _repr_html_(self) -> str:
        return str(self._printed().export_html(inline_styles=True, code_format="<pre>{code}</pre>"))

    def _printed(self) -> Any:
        from rich.console import Console

        console = Console(file=io.StringIO(), record=True, width=120, force_jupyter=False)
        console.print(view(self), crop=False)
        return console

    def to_dict(self) -> dict[str, Any]:
        plain: dict[str, Any] = to_plain(self)
        return plain


def to_plain(value: Any) -> Any:
    """A report or a row as JSON can hold it."""
    if isinstance(value, float) and value - value != 0:
        return str(value)  # JSON has no NaN or infinity
    if value is None or isinstance(value, str | int | float):
        return value
    if is_dataclass(value):
        return {f.name: to_plain(getattr(value, f.name)) for f in fields(value) if f.metadata.get("listed", True)}
    if isinstance(value, Mapping):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    return value.isoformat() if isinstance(value, datetime.date | datetime.time) else str(value)
