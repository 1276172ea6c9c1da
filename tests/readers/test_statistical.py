from datetime import date, datetime, time, timedelta

import polars as pl
import pyreadstat
import pytest

from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import LakegateError, UnreadableFile
from lakegate.readers import formats, statistical
from lakegate.readers.chunks import Input

WRITERS = {
    "dta": ("stata", pyreadstat.write_dta),
    "sav": ("spss", pyreadstat.write_sav),
    "zsav": ("spss", lambda *given, **options: pyreadstat.write_sav(*given, compress=True, **options)),
    "por": ("spss", pyreadstat.write_por),
    "xpt": ("sas", pyreadstat.write_xport),
    "sas7bdat": ("sas", pyreadstat.write_sas7bdat),
}


def written(folder, suffix, columns, **options):
    path = folder / f"orders.{suffix}"
    WRITERS[suffix][1](pl.DataFrame(columns), path, **options)
    return Input(path.name, path, ReaderSettings(format=WRITERS[suffix][0]))


def column(source, place=0):
    return [value for chunk in statistical.read(source) for value in chunk.data.column(place).to_pylist()]


@pytest.mark.parametrize("suffix", WRITERS)
def test_values_and_labels_are_loaded(site, suffix):
    columns = {"CODE": ["007", "b"], "PRICE": [2.5, None], "DAY": [date(1959, 12, 31), date(2024, 2, 29)]}
    written(site.source, suffix, columns, column_labels={"PRICE": "Price in euros"})
    site.load()
    assert site.rows() == [("007", 2.5, date(1959, 12, 31)), ("b", None, date(2024, 2, 29))]
    assert site.table().schema().find_field("price").doc == "Price in euros"


def test_spss_missing_codes_are_kept_apart_from_values(site):
    options = {
        "missing_ranges": {"age": [{"lo": -9, "hi": -1}, 0], "town": ["n/a"]},
        "variable_value_labels": {"age": {-9: "Refused"}},
        "column_labels": {"age": "Age"},
    }
    written(site.source, "sav", {"age": [41.0, -9.0, 0.0, None], "town": ["Århus", "n/a", "b", "c"]}, **options)
    site.load()
    assert list(site.types()) == ["age", "age_missing", "town", "town_missing"]
    assert site.rows()[:3] == [(41, None, "Århus", None), (None, -9, None, "n/a"), (None, 0, "b", None)]
    assert site.rows()[3] == (None, None, "c", None)
    assert site.table().schema().find_field("age").doc == "Age (-9 = Refused)"


def test_a_stata_missing_code_far_into_a_file_is_kept(site, monkeypatch):
    monkeypatch.setattr(statistical, "CHUNK_BYTES", 80)
    written(
        site.source,
        "dta",
        {"n": pl.Series([1.0] * 30 + ["a", None], dtype=pl.Object)},
        missing_user_values={"n": ["a"]},
    )
    site.load()
    assert site.rows()[-3:] == [(1, None), (None, ".a"), (None, None)]


@pytest.mark.parametrize(
    ("suffix", "shown_as", "number", "expected"),
    [
        ("dta", "%tdDD/NN/YY", 1.0, date(1960, 1, 2)),
        ("dta", "%tc", 1001.0, datetime(1960, 1, 1, 0, 0, 1, 1000)),
        ("dta", "%tm", 5.0, 5),
        ("sav", "DATETIME23.2", 13_923_446_400.25, datetime(2024, 1, 1, 0, 0, 0, 250_000)),
        ("sav", "ADATE10", 13_923_446_460.0, datetime(2024, 1, 1, 0, 1)),
        ("sav", "TIME8", 3601.0, time(1, 0, 1)),
        ("sav", "TIME8", 90_000.0, timedelta(hours=25)),
        ("xpt", "MONYY7.", 31.0, date(1960, 2, 1)),
        ("sas7bdat", "DATETIME20.", -0.5, datetime(1959, 12, 31, 23, 59, 59, 500_000)),
        ("sas7bdat", "DOLLAR8.2", 31.0, 31),
    ],
)
def test_dates_and_times_lose_nothing(tmp_path, suffix, shown_as, number, expected):
    assert column(written(tmp_path, suffix, {"A": [number]}, variable_format={"A": shown_as})) == [expected]


@pytest.mark.parametrize("rows", [0, 20, 25])
@pytest.mark.parametrize("suffix", WRITERS)
def test_batches_join_up(tmp_path, monkeypatch, suffix, rows):
    monkeypatch.setattr(statistical, "CHUNK_BYTES", 80)
    source = written(tmp_path, suffix, {"N": pl.Series(range(rows), dtype=pl.Float64)})
    assert column(source) == list(range(rows))


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_cut_off_file_is_refused(tmp_path, suffix):
    source = written(tmp_path, suffix, {"N": [number / 7 for number in range(3000)]})
    source.path.write_bytes(source.path.read_bytes()[:-5003])
    with pytest.raises(UnreadableFile, match="fetch it again"):
        column(source)


def test_without_the_extra_the_message_names_it(site, monkeypatch):
    monkeypatch.setattr(formats, "find_spec", lambda _: None)
    with pytest.raises(LakegateError, match=r"\[stats\]"):
        site.load(site.deliver("survey.sav", b"$FL2"))
    site.deliver("orders.csv", "id\n1\n")
    assert "[stats]" in site.load().warnings[0]
