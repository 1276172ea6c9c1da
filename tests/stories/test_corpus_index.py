import json
import shutil
from pathlib import Path

import duckdb
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples" / "lobbying"


@pytest.mark.slow
def test_an_investigator_indexes_filings_and_can_show_what_the_index_rests_on(site, lakegate):
    root, database, manifest = site.root / "data", site.root / "case.duckdb", site.root / "receipt.json"
    shutil.copytree(EXAMPLE / "data", root)
    index = [
        "index",
        "--profile",
        EXAMPLE / "profile.py",
        "--data-root",
        root,
        "--db",
        database,
        "--manifest",
        manifest,
    ]

    def filings():
        with duckdb.connect(database, read_only=True) as sql:
            return sql.execute("SELECT count(*) FROM house_filings").fetchone()[0]

    lakegate(*index)
    first = filings()
    assert "is as recorded" in lakegate("verify", "--manifest", manifest)

    # More filings arrive, and one of them is cut short.
    original = sorted(root.rglob("*.xml"))[0]
    good, cut = original.with_name("900000001.xml"), original.with_name("900000002.xml")
    good.write_bytes(original.read_bytes())
    cut.write_bytes(original.read_bytes()[:200])
    assert "900000001.xml: is not indexed" in lakegate("verify", "--manifest", manifest)
    report = lakegate.json(*index, status=1)
    assert report["added"] == [str(good.relative_to(root))] and "900000002.xml" in report["errors"][0]
    cut.write_bytes(original.read_bytes())
    assert "Added:" in lakegate(*index) and filings() == first + 2

    # By mistake, one source is edited and another is deleted.
    receipt = manifest.read_bytes()
    good.write_bytes(original.read_bytes() + b"\n")
    cut.unlink()
    found = lakegate("verify", "--manifest", manifest, status=1)
    assert "900000001.xml: has changed" in found and "900000002.xml: is gone" in found
    report = lakegate.json(*index)
    assert (report["changed"], report["gone"]) == ([str(good.relative_to(root))], [str(cut.relative_to(root))])
    assert Path(report["earlier_manifest"]).read_bytes() == receipt and filings() == first + 2
    lakegate("verify", "--manifest", report["earlier_manifest"], status=1)

    # The deleted filing did not belong there, so its rows go too.
    lakegate(*index, "--prune")
    assert filings() == json.loads(manifest.read_text())["table_counts"]["house_filings"] == first + 1
    assert lakegate.json("verify", "--manifest", manifest)["datasets"][0]["findings"] == []
