import numpy as np
import pyarrow as pa
import pytest

from lakegate.conform.arrow_types import simplify
from lakegate.conform.batches import SourceChunk, batches
from lakegate.readers.chunks import Chunk, Reject
from lakegate.sources.units import Unit

SHARED = pa.DictionaryArray.from_arrays(pa.array([0] * 1200), pa.array(["x" * 100_000]))
SMALL_FILE = Unit(**dict.fromkeys(Unit._fields, "") | {"size": 1000, "format": "parquet", "values": ()})


@pytest.mark.parametrize("files", [1, 40])
@pytest.mark.parametrize(
    "cells", [SHARED, pa.ListArray.from_arrays(range(1201), SHARED), pa.StructArray.from_arrays([SHARED], ["text"])]
)
def test_batches_are_bounded_by_their_decoded_bytes(cells, files):
    rows = len(cells) // files
    chunk = Chunk(pa.table({"a": cells[:rows]}), np.arange(rows), (Reject(0, "bad", ""),))
    made = list(batches(SourceChunk(number, "", SMALL_FILE, chunk) for number in range(files)))
    assert max(simplify(batch.table["a"].combine_chunks()).nbytes for batch in made) < 64 * 2**20
    assert np.concatenate([batch.lines for batch in made]).tolist() == list(range(rows)) * files
    assert sum(len(source.chunk.rejects) for batch in made for source in batch.chunks) == files
