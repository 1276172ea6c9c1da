"""The one place where pydantic's validation errors become messages for people."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from pydantic import ValidationError

from lakegate.errors import LakegateError, UsageError

_MOST_SHOWN = 10


class Misplaced(ValueError):
    """A validator's complaint about a key below the block that it validates."""

    def __init__(self, message: str, *keys: str | int) -> None:
        super().__init__(message)
        self.keys = keys


class Mistake(NamedTuple):
    keys: tuple[str | int, ...]
    problem: str
    kind: str
    """pydantic's name for it, such as `missing`."""


def mistakes_in(error: ValidationError) -> Iterator[Mistake]:
    for detail in error.errors()[:_MOST_SHOWN]:
        below = getattr(detail.get("ctx", {}).get("error"), "keys", ())
        yield Mistake((*detail["loc"], *below), detail["msg"].removeprefix("Value error, "), detail["type"])


@contextmanager
def validating(
    where: str = "", remedy: str = "", *, flags: bool = False, error: type[LakegateError] = UsageError
) -> Iterator[None]:
    """Turns a validation error into `error`, with a line `where: key: problem. remedy` for each mistake.

    With `flags`, the key `on_drift` is shown as `--on-drift`.
    """
    try:
        yield
    except ValidationError as invalid:
        lines = []
        for keys, problem, _ in mistakes_in(invalid):
            key = f"--{keys[0]}".replace("_", "-") if flags and keys else ".".join(map(str, keys))
            lines.append(f"{': '.join(filter(None, (where, key, problem)))}. {remedy}".rstrip())
        raise error("\n".join(lines)) from None
