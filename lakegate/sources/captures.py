"""A name in braces in a table's `files`, such as `{office}/results.xlsx`, makes a column of that part of the path."""

import fnmatch
import re
from functools import lru_cache

from lakegate.contracts.names import CAPTURE

_SIGN = re.compile(rf"{CAPTURE.pattern}|\*\*/|\*+|\[!?\]?[^\]]*\]|.", re.DOTALL)
_NUMBERS = re.compile(r"\d+(?:[-_.]\d+)*(?:[-_]?[qhw]\d+)?(?![^\W_])", re.IGNORECASE)
_SUFFIX = re.compile(r"(?<=.)\.[a-z][a-z0-9]*(\.(gz|gzip|zstd?|bz2|xz))?$", re.IGNORECASE)
_REVISED = (
    "corrected|correction|revised|revision|updated?|amended|edited|fix(ed)?|final|new|latest|copy|recount|resen[td]"
    r"|feedback|(v|rev|version)\.? ?\d+"
)
_REMARK = re.compile(rf"(?<=.)([\s_-]*[(\[].*|([\s_-]+({_REVISED}))+[\s_-]*\d*)$", re.IGNORECASE | re.DOTALL)
_DATE_OR_PIECE = re.compile(
    r"(?<=.)[\s_-]+((19|20)\d\d([-_.](0\d|1[0-2])|(0\d|1[0-2])[0-3]\d)(?!\d)|(part|chunk|page|shard)[-_ .]?\d).*",
    re.IGNORECASE | re.DOTALL,
)


def captured(path: str, pattern: str) -> dict[str, str] | None:
    """What each name stands for, or None if the pattern does not match the path."""
    expression, open_ended = _compiled(pattern)
    if not (found := expression.fullmatch(path)):
        return None
    values = found.groupdict()
    for name in open_ended:
        values[name] = _open_ended(_SUFFIX.sub("", values[name]) if found.end(name) == len(path) else values[name])
    return {name: text.strip() for name, text in values.items()}


@lru_cache(maxsize=256)
def _compiled(pattern: str) -> tuple[re.Pattern[str], frozenset[str]]:
    """A name stands for part of one folder's or file's name. The second answer is those that a `*` follows."""
    pieces, named, open_ended = [], set[str](), set[str]()
    for sign in _SIGN.finditer(pattern):
        if (name := sign[1]) is None:
            follows_a_name = sign[0] == "*" and pattern[: sign.start()].endswith("}")
            anything = "[^/]*?" if follows_a_name else ".*?"
            pieces.append(anything if sign[0].startswith("*") else fnmatch.translate(sign[0]).removesuffix(r"\Z"))
        elif name in named:
            pieces.append(f"(?P={name})")
        else:
            is_open = pattern[sign.end() :].startswith("*")
            open_ended |= {name} if is_open else set()
            named.add(name)
            pieces.append(f"(?P<{name}>[^/]+{'' if is_open else '?'})")
    return re.compile("".join(pieces), re.DOTALL), frozenset(open_ended)


def without_remark(name: str) -> str:
    return _REMARK.sub("", name)


def _open_ended(text: str) -> str:
    """Before a `*`, only what is surely no part of the value is left out: `new york` must not become `new`."""
    numbers = _NUMBERS.match(text)
    is_period = numbers and re.match(r"(19|20)\d\d", numbers[0])
    return numbers[0] if numbers and is_period else without_remark(_DATE_OR_PIECE.sub("", text))
