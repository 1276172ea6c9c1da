"""Turns bytes that ought to be UTF-8 into text, and says which values are not."""

import pyarrow as pa


def as_text(values: pa.Array) -> tuple[pa.Array, list[int]]:
    """The binary values as strings, and the positions of those that are not UTF-8, which become null."""
    try:
        return values.cast(pa.string()), []
    except pa.ArrowInvalid:
        texts, broken = [], []
    for position, value in enumerate(values.to_pylist()):
        try:
            texts.append(None if value is None else value.decode())
        except UnicodeDecodeError:
            texts.append(None)
            broken.append(position)
    return pa.array(texts, pa.string()), broken
