"""The keys that rejected rows have, or may have. In doubt a key counts, since its held row would otherwise be lost."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa

from lakegate.commit.entries import PURGED
from lakegate.conform.arrow_types import as_text
from lakegate.contracts.model import TableContract
from lakegate.sources.withholding import WITHHELD


class RejectedKeys:
    def __init__(self, contract: TableContract) -> None:
        self._labels = contract.key_labels
        self.known: dict[tuple[int, ...], set[tuple[str, ...]]] = defaultdict(set)
        """For the places in the key that some rows have values for, those values."""
        self._words: set[str] = set()
        """Of the rows whose key is not known in full."""
        self._textless = False

    def add(self, rejected: pa.Table) -> None:
        for row in rejected.to_pylist():
            key = json.loads(row.get("key", "{}"))
            values = {place: key[label] for place, label in enumerate(self._labels.values()) if label in key}
            self.known[tuple(values)].add(tuple(values.values()))
            if len(values) < len(self._labels):
                self._words |= _words(row["raw"])
                self._textless |= row["raw"] in (WITHHELD, PURGED)

    def may_include(self, keys: pa.Table) -> Iterator[bool]:
        # A file may spell a date or a decimal in many ways, and never spells a hash.
        spelt = [
            place
            for place, ((name, label), dtype) in enumerate(zip(self._labels.items(), keys.schema.types, strict=True))
            if name == label and not self._textless and (pa.types.is_integer(dtype) or pa.types.is_string(dtype))
        ]
        for key in zip(*(as_text(column.combine_chunks()).to_pylist() for column in keys.columns), strict=True):
            yield any(
                tuple(key[place] for place in places) in values
                and all(_words(key[place] or "") <= self._words for place in spelt if place not in places)
                for places, values in self.known.items()
            )


def _words(text: str) -> set[str]:
    return {word.lstrip("0") for word in re.findall(r"\w+", text)}
