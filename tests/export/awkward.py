"""A table with a column of each type, and the values that exports tend to spoil."""

import io
import random
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq

TEXTS = [
    *("00501", "=1+1", '="007"', "", " padded ", "NA", "null", "\\N", "a,b;c\td", 'say "hi"', "two\nlines", "cr\r\nlf"),
    *(
        "# no comment",
        "Total",
        "text",
        "Zoë 😀",
        "_x0041_",
        "<r>b</r>",
        "1e5",
        "2024-01-31",
        "https://example.org",
        "-",
    ),
]
VALUES = {
    "text": (pa.string(), TEXTS),
    "whole": (pa.int64(), [0, -7, 1234567890123456789, -(2**63)]),
    "small": (pa.int32(), [1, -(2**31)]),
    "real": (pa.float64(), [0.1 + 0.2, 1e-320, 1e300, -0.0, 3.0, float("inf"), float("nan")]),
    "single": (pa.float32(), [0.1, 16777216.0]),
    "money": (pa.decimal128(30, 4), [Decimal("1.2500"), Decimal("-12345678901234567890123456.7891")]),
    "flag": (pa.bool_(), [True, False]),
    "day": (pa.date32(), [date(2024, 2, 29), date(1899, 12, 31), date(33, 4, 3)]),
    "moment": (pa.timestamp("us"), [datetime(2024, 1, 31, 17, 5), datetime(1969, 12, 31, 23, 59, 59, 999999)]),
    "zoned": (pa.timestamp("us", "UTC"), [datetime(2024, 1, 31, 17, 5, 9, 120000, UTC)]),
    "bytes": (pa.binary(), [b"\x00\xff", b"plain", b""]),
    "tags": (pa.list_(pa.string()), [[], ["a", None, 'q"'], [""]]),
    "sizes": (pa.map_(pa.string(), pa.int64()), [[], [("a", 2**62), ("b", 1)]]),
    "place": (
        pa.struct(
            {"zip": pa.string(), "since": pa.date32(), "rent": pa.decimal128(25, 2), "at": pa.list_(pa.float64())}
        ),
        [{"zip": "00501", "since": date(2020, 1, 2), "rent": Decimal("12345678901234567890.10"), "at": [0.1]}, {}],
    ),
}


def parquet(table):
    pq.write_table(table, content := io.BytesIO())
    return content.getvalue()


def awkward_rows(seed=0, count=60):
    """Each value comes at least once."""
    chance, columns = random.Random(seed), {}
    for name, (dtype, values) in VALUES.items():
        cells = [*values, *chance.choices([*values, None], k=count - len(values) - 1), None]
        columns[name] = pa.array(chance.sample(cells, count), dtype)
    return pa.table(columns | {"id": range(count)})


def load_awkward(site, seed=0, name="orders"):
    site.load(site.deliver(f"{name}.parquet", parquet(awkward_rows(seed))), table=name, key="id")


def contents(folder):
    files = [folder] if folder.is_file() else folder.rglob("*")
    return {str(path.relative_to(folder)): path.read_bytes() for path in files if path.is_file()}
