"""Keyed hashes, which stand in the table for the values of a masked column."""

import hmac
from dataclasses import dataclass, field

import pyarrow as pa

from lakegate.conform.arrow_types import as_text
from lakegate.errors import LakegateError


class WrongMaskKey(LakegateError):
    """The key is missing, or is not the one that the dataset's hashes were made with."""


@dataclass(frozen=True)
class MaskKey:
    secret: bytes = field(repr=False)

    @property
    def fingerprint(self) -> str:
        """Tells two keys apart. It is no value's hash, since no text has the byte 0xff."""
        return self._hash(b"\xfffingerprint")[:16]

    def hashes(self, values: pa.Array) -> pa.Array:
        """Of each value's text, so that 7 in a CSV joins 7 in a Parquet file. Null stays null."""
        distinct = as_text(values).cast(pa.binary()).dictionary_encode()
        return pa.array(map(self._hash, distinct.dictionary.to_pylist()), pa.string()).take(distinct.indices)

    def _hash(self, value: bytes) -> str:
        return hmac.digest(self.secret, value, "sha256").hex()
