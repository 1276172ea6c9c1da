"""Fills in the templates. Everything that is put into one is escaped."""

from typing import Any
from urllib.parse import urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from lakegate.automation.grids.marks import needed_for
from lakegate.automation.uploads import without_upload_folders
from lakegate.gates.descriptions import describe
from lakegate.gates.results import counted
from lakegate.lake.secrets import redact
from lakegate.limits import MAX_UPLOAD_BYTES
from lakegate.load.links import page_path
from lakegate.load.views import to_plain
from lakegate.review import words

_LONGEST = 300


def screen(request: Request, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    def here(**changes: object) -> str:
        """This screen's address with other parameters."""
        return "?" + urlencode(
            {name: one for name, one in {**request.query_params, **changes}.items() if one is not None}
        )

    text = _TEMPLATES.get_template(f"{template}.html").render(values, here=here, signed_in=request.state.signed_in)
    return HTMLResponse(text.encode(errors="replace"), status)


def link(*parts: str, **parameters: object) -> str:
    return page_path(*parts) + f"?{urlencode(parameters)}" * bool(parameters)


def value(cell: object) -> str:
    text = "" if cell is None else str(to_plain(cell))
    return text[:_LONGEST] + "…" * (len(text) > _LONGEST)


def tail(path: str) -> str:
    """A file's name with its folder, which often names its sender."""
    return "/".join(path.split("/")[-2:])


_TEMPLATES = Environment(
    loader=PackageLoader("lakegate.review"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_FILTERS = (counted, describe, needed_for, redact, tail, value, words.age, words.when, words.why)
_TEMPLATES.filters |= {function.__name__: function for function in _FILTERS} | {
    "number": "{:,}".format,
    "short": without_upload_folders,
}
_TEMPLATES.globals |= {"link": link, "words": words, "most_megabytes": MAX_UPLOAD_BYTES // 2**20}
