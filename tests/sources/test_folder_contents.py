"""What a folder or zip holds besides files that read plainly."""

import io
import zipfile

import pytest

CSV = "id,name\n1,a\n"


@pytest.mark.parametrize(
    ("name", "warns"),
    [
        *((name, True) for name in ("survey.rds", "old.mdb", "orders.csv.1", "more.7z", "sky.fits", "EXPORT")),
        *((name, False) for name in ("codebook.pdf", "plot.png", "clean.py", "Makefile", "README.txt", ".hidden")),
    ],
)
def test_a_file_that_looks_like_data_and_cannot_be_read_warns(site, name, warns):
    site.deliver("orders.csv", CSV)
    site.deliver(name, b"\0\1")
    report = site.load(dry_run=True)
    assert name in dict(report.passed_over)
    assert [name in warning for warning in report.warnings] == [True] * warns


@pytest.mark.parametrize(
    ("names", "intact", "damaged"),
    [(["é.csv"], "é".encode(), b"\xff\xfe"), (["trade/.d", "trade/size"], b"PK\3\4", b"PK\3\5")],
)
def test_a_zip_with_a_damaged_name_or_header_is_refused(site, names, intact, damaged):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name in names:
            archive.writestr(name, CSV)
    site.deliver("all.zip", packed.getvalue().replace(intact, damaged))
    assert "not a whole, unencrypted zip file" in str(site.refused())


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_a_zip_that_does_not_mark_its_names_as_utf8(site, encoding):
    stored, packed = "städte.csv".encode(encoding), io.BytesIO()
    placeholder = "x" * len(stored)
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(placeholder, CSV)
    site.deliver("all.zip", packed.getvalue().replace(placeholder.encode(), stored))
    (table,) = site.load().tables
    assert table.name in ("städte", "stadte")
    assert site.rows(table.name, lineage=True)[0][:3] == (1, "a", "all.zip/städte.csv")
    assert site.load().tables[0].status == "unchanged"
    assert site.project.verify().success
