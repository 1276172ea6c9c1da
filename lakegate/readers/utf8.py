"""Turns a column of bytes into text, and says which values are not text."""

from contextlib import suppress

import pyarrow as pa


def as_text(values: pa.Array, encoding: str | None = None) -> tuple[pa.Array, list[int]]:
    """The values as strings, and the positions of those that do not decode (by default as UTF-8), which become null."""
    if not encoding:
        with suppress(pa.ArrowInvalid):
            return values.cast(pa.string()), []
    texts, broken = [], []
    for position, value in enumerate(values.to_pylist()):
        try:
            texts.append(None if value is None else value.decode(encoding or "utf-8"))
        except UnicodeDecodeError:
            texts.append(None)
            broken.append(position)
    return pa.array(texts, pa.string()), broken
