"""Seeded tables for the benchmarks."""

import shutil
from collections.abc import Callable
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

HOME = Path(__file__).parents[1] / ".bench"
TIMES = "%Y-%m-%d %H:%M:%S"


def _note(number: int, plain: bool) -> str | None:
    """A third of the notes have a comma, and some of those a quote or a line break too. The rest are empty."""
    if plain:
        return f"note {number} of text"
    extra = {0: ' for the 5" disk', 3: ' "as agreed"', 6: "\nby the back door"}.get(number % 60, "")
    return None if number % 3 else f"Ring {number}, then leave it with Zoë at the café{extra}"


def orders(rows: int, first: int = 0, plain: bool = False) -> pl.DataFrame:
    """Twelve columns: whole numbers, decimals, a date, a timestamp, a boolean, and text of low and high variety."""
    random = np.random.default_rng([rows, first])
    notes = pl.Series([_note(number, plain) for number in range(5000)])
    return pl.DataFrame(
        {
            "id": np.arange(first, first + rows),
            "customer": random.integers(1, 10**6, rows),
            "quantity": random.integers(0, 100, rows),
            "price": random.integers(0, 10**6, rows) / 100,
            "latitude": random.integers(-9 * 10**7, 9 * 10**7, rows) / 10**6,
            "due": pl.Series(random.integers(18_000, 20_000, rows)).cast(pl.Date),
            "ordered": pl.Series(random.integers(16 * 10**8, 17 * 10**8, rows) * 10**6).cast(pl.Datetime("us")),
            "paid": random.random(rows) > 0.5,
            "region": pl.Series(["north", "south", "east", "west"]).gather(random.integers(0, 4, rows)),
            "note": notes.gather(random.integers(0, len(notes), rows)),
            "bin": "B" + pl.Series(random.integers(0, 999, rows)).cast(pl.String),
            "sku": "S" + pl.Series(random.integers(0, 10**7, rows)).cast(pl.String),
        }
    )


def nested(rows: int, plain: bool = False) -> pl.DataFrame:
    return orders(rows, plain=plain).select(
        "id",
        "quantity",
        "price",
        "note",
        "paid",
        buyer=pl.struct("customer", place=pl.struct("region", "latitude")),
        tags=pl.concat_list("bin", "sku"),
    )


def untidy(rows: int, plain: bool = False) -> pl.DataFrame:
    """A tenth of the codes are padded, and a region has two names. A bin is a number that has lost its zeros."""
    tenth = pl.col("id") % 10 == 3
    return orders(rows, plain=plain).with_columns(
        sku=pl.when(tenth).then(" " + pl.col("sku") + " ").otherwise("sku"),
        region=pl.when(tenth & (pl.col("region") == "north")).then(pl.lit("N.")).otherwise("region"),
        bin=pl.when(tenth).then(pl.col("bin").str.slice(1)).otherwise(pl.col("bin").str.slice(1).str.zfill(5)),
    )


def tidied(frame: pl.DataFrame) -> pl.DataFrame:
    """What contracts/rules.yaml is to make of untidy rows."""
    return frame.with_columns(
        pl.col("sku").str.strip_chars(),
        pl.col("region").replace("N.", "north"),
        pl.col("bin").str.zfill(5),
        dozens=frame["quantity"].to_numpy() / 12,  # polars would multiply by a twelfth, and round otherwise
    )


def wide(rows: int, days: int) -> pl.DataFrame:
    """Three columns that say whose row it is, and one of whole numbers for each day, headed like 1/22/2020."""
    random = np.random.default_rng([rows, days])
    dates = (date(2020, 1, 22) + timedelta(number) for number in range(days))
    counts = {f"{day.month}/{day.day}/{day.year}": random.integers(0, 10**5, rows) for day in dates}
    return orders(rows).select("id", "region", "sku").hstack(pl.DataFrame(counts))


def write_csv(frame: pl.DataFrame, path: Path, **options: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.write_csv(path, datetime_format=TIMES, **options)


def write_large_csv(path: Path, rows: int, plain: bool = False) -> None:
    with path.open("wb") as file:
        for first in range(0, rows, 10**6):
            share = orders(min(10**6, rows - first), first, plain)
            share.write_csv(file, include_header=not first, datetime_format=TIMES)


def write_many(folder: Path, files: int, rows: int, plain: bool = False) -> None:
    for number, share in enumerate(orders(files * rows, plain=plain).iter_slices(rows)):
        write_csv(share, folder / f"orders_{number:05}.csv")


def write_days(folder: Path, days: int, rows: int, plain: bool = False) -> None:
    for number, share in enumerate(orders(rows, plain=plain).iter_slices(-(-rows // days))):
        write_csv(share, folder / str(np.datetime64("2023-01-01") + number) / "orders.csv")


def write_sqlite(path: Path, rows: int, plain: bool = False) -> None:
    import adbc_driver_sqlite.dbapi

    frame = orders(rows, plain=plain).with_columns(pl.col("due").cast(pl.String), pl.col("ordered").dt.strftime(TIMES))
    with adbc_driver_sqlite.dbapi.connect(str(path)) as database, database.cursor() as cursor:
        cursor.adbc_ingest("orders", frame.to_arrow(compat_level=pl.CompatLevel.oldest()))
        database.commit()


def generated(name: str, write: Callable[[Path], object]) -> Path:
    """A folder of data, made on first use."""
    folder, partial = HOME / "data" / name, HOME / "data" / f"{name}.partial"
    if not folder.exists():
        write(emptied(partial))
        partial.rename(folder)
    return folder


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder
