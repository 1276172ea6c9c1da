"""Loads of every format and of awkward shapes, each small and ten times as large: `python -m benchmarks.shapes`."""

import argparse
import gzip
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import data
from benchmarks.processes import load, timed
from tests.kdb_writer import write_splayed


def _csv(
    change: Callable[[bytes], bytes] = bytes, name: str = "orders.csv", **options: object
) -> Callable[..., object]:
    def write(frame: pl.DataFrame, folder: Path) -> None:
        text = frame.write_csv(**{"datetime_format": data.TIMES, **options})
        (folder / name).write_bytes(change(text.encode()))

    return write


def _wide(frame: pl.DataFrame, folder: Path) -> None:
    rows = len(frame) // 42
    shares = [frame.slice(n * rows, rows).rename(lambda name, n=n: f"{name}_{n}") for n in range(42)]
    data.write_csv(pl.concat(shares, how="horizontal"), folder / "orders.csv")


def _long_text(frame: pl.DataFrame, folder: Path) -> None:
    essay = (pl.col("note") + ', "' + pl.col("sku") + '"\n').repeat_by(30).list.join("")
    data.write_csv(frame.head(len(frame) // 8).with_columns(note=essay), folder / "orders.csv")


def _bad_rows(text: bytes) -> bytes:
    lines = text.split(b"\n")
    lines[150:-1:101] = [line + b",extra" for line in lines[150:-1:101]]
    return b"\n".join(lines)


def _xml(frame: pl.DataFrame, folder: Path) -> None:
    fields = [pl.format(f"<{name}>{{}}</{name}>", pl.col(name)).fill_null("") for name in frame.columns]
    records = frame.select(pl.concat_str(pl.lit("<order>"), *fields, pl.lit("</order>"))).to_series()
    (folder / "orders.xml").write_text("<orders>\n" + "\n".join(records) + "\n</orders>")


def _dump(frame: pl.DataFrame, folder: Path) -> None:
    data.write_sqlite(folder / "orders.db", len(frame))
    with closing(sqlite3.connect(folder / "orders.db")) as database:
        (folder / "orders.sql").write_text("\n".join(database.iterdump()))
    (folder / "orders.db").unlink()


def _copy(frame: pl.DataFrame, folder: Path) -> None:
    kinds = ("bigint", "bigint", "int", "float8", "float8", "date", "timestamp", "boolean", *["text"] * 4)
    columns = ", ".join(f"{name} {kind}" for name, kind in zip(frame.columns, kinds, strict=True))
    escaped = frame.with_columns(pl.col("note").str.replace_all("\n", r"\n"))
    spelling = {"separator": "\t", "quote_style": "never", "null_value": r"\N", "datetime_format": data.TIMES}
    rows = escaped.write_csv(include_header=False, **spelling)
    (folder / "orders.sql").write_text(f"CREATE TABLE orders ({columns});\nCOPY orders FROM stdin;\n{rows}\\.\n")


def _kdb(frame: pl.DataFrame, folder: Path) -> None:
    columns = {name: frame[name].to_numpy() for name in ("id", "customer", "quantity", "price", "latitude")}
    columns |= {"ordered": frame["ordered"].to_numpy().astype(np.dtype("datetime64[ns]"))}
    write_splayed(
        folder / "orders", columns | {name: frame[name].to_list() for name in ("region", "bin")}, folder / "sym"
    )


def _in_files(shape: str, rows: int) -> Callable[[pl.DataFrame, Path], None]:
    def write(frame: pl.DataFrame, folder: Path) -> None:
        for number, share in enumerate(frame.iter_slices(rows)):
            SHAPES[shape][1](share, folder)
            (folder / f"orders.{shape}").rename(folder / f"orders_{number:04}.{shape}")

    return write


SHAPES: dict[str, tuple[int, Callable[..., object]]] = {
    "csv": (2_000_000, _csv()),
    "wide": (2_000_000, _wide),
    "long-text": (2_000_000, _long_text),
    "all-quoted": (2_000_000, _csv(quote_style="always")),
    "cp1252": (2_000_000, _csv(lambda text: text.decode().encode("cp1252"))),
    "decimal-comma": (2_000_000, _csv(separator=";", decimal_comma=True, date_format="%d.%m.%Y")),
    "us-dates": (2_000_000, _csv(date_format="%m/%d/%Y", datetime_format="%m/%d/%Y %I:%M:%S %p")),
    "na-words": (2_000_000, _csv(lambda text: text.replace(b",7,", b",NA,"))),
    "full-doubles": (2_000_000, lambda frame, to: _csv()(frame.with_columns(pl.col("price", "latitude") / 7), to)),
    "bad-rows": (2_000_000, _csv(_bad_rows)),
    "late-guess": (2_000_000, _csv(lambda text: text + b"1,007," + text.rsplit(b"\n", 2)[1].split(b",", 2)[2])),
    "gzip": (2_000_000, _csv(lambda text: gzip.compress(text, 1), "orders.csv.gz")),
    "parquet": (2_000_000, lambda frame, to: frame.write_parquet(to / "orders.parquet")),
    "sqlite": (2_000_000, lambda frame, to: data.write_sqlite(to / "orders.db", len(frame))),
    "jsonl": (1_000_000, lambda frame, to: frame.write_ndjson(to / "orders.jsonl")),
    "json": (1_000_000, lambda frame, to: frame.write_json(to / "orders.json")),
    "avro": (1_000_000, lambda frame, to: frame.write_avro(to / "orders.avro", "snappy", "order")),
    "kdb": (2_000_000, _kdb),
    "copy-dump": (1_000_000, _copy),
    "insert-dump": (500_000, _dump),
    "xml": (200_000, _xml),
    "xlsx": (200_000, lambda frame, to: frame.write_excel(to / "orders.xlsx")),
    "json-files": (400_000, _in_files("json", 1000)),
    "xml-files": (200_000, _in_files("xml", 500)),
    "xlsx-files": (200_000, _in_files("xlsx", 2000)),
}


def source_of(name: str, rows: int) -> Path:
    return data.generated(f"{name}-{rows}", lambda folder: SHAPES[name][1](data.orders(rows), folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES), help=", ".join(SHAPES))
    print("| Shape | Size | A tenth of it | All of it |\n|---|---:|---:|---:|")
    for name in parser.parse_args().shapes:
        sources = [source_of(name, SHAPES[name][0] // share) for share in (10, 1)]
        runs = [timed(load(data.emptied(data.HOME / "lake"), source)) for source in sources]
        size = sum(path.stat().st_size for path in sources[1].rglob("*") if path.is_file()) / 10**6
        cells = " | ".join(f"{run.seconds:.1f} s, {run.peak_mb:,.0f} MB" for run in runs)
        print(f"| {name} | {size:,.0f} MB | {cells} |", flush=True)


if __name__ == "__main__":
    main()
