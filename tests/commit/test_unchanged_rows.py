"""The quick ways for unchanged rows, and for those that are plainly added or changed, must change no result."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lakegate import LoadRefused
from lakegate.commit.keyed import contest, exports, unchanged
from tests.site import Site

CONTRACT = """
orders:
  files: ["*"]
  mode: snapshot
  key: [id]
  history: true
  gates: [{check: deletions, max_share: 1}, {check: rejected_rows, max_share: 1}]
  columns: {id: long, qty: long, price: double}
"""


def story(folder, seed):
    """What each load reports and leaves, for exports in one or two pieces, some with a faulty or repeated row."""
    folder.mkdir()
    site, chance, told = Site(folder), random.Random(seed), []
    site.state_tables(CONTRACT)
    rows = {key: f"{key},1,0.0\n" for key in range(12)}
    for month in range(1, 6):
        for key in chance.sample(range(14), chance.choice([0, 1, 3])):
            rows[key] = chance.choice([f"{key},{month},0.0\n", f"{key},1,-0.0\n", f"{key},,0.0\n", f"{key},x,0\n", ""])
        lines = [*rows.values(), *chance.sample(list(rows.values()), chance.random() < 0.2)]
        pieces = [lines[:6], lines[6:]] if seed % 2 else [chance.sample(lines, len(lines))]
        paths = [
            site.deliver(f"orders_2024-0{month}_part{at}.csv", "id,qty,price\n" + "".join(piece))
            for at, piece in enumerate(pieces)
        ]
        try:
            figures = [gate.figures for table in site.load().tables for gate in table.gates]
            told.append((figures, repr(site.rows(lineage=True)), sorted(map(repr, site.rows("orders_history", True)))))
        except LoadRefused as refusal:
            told.append(str(refusal).replace(str(folder), ""))
            for path in paths:
                path.unlink()
    return told


@pytest.mark.parametrize("seed", range(4))
def test_a_table_and_its_history_are_the_same_without_it(tmp_path, monkeypatch, seed):
    def counting(*arguments):
        counts.append((found := unchanged.pair_off(*arguments)).pairs)
        return found

    counts = []
    monkeypatch.setattr(exports, "pair_off", counting)
    paired = story(tmp_path / "paired", seed)
    monkeypatch.setattr(exports, "pair_off", lambda *_: unchanged.Unchanged())
    assert paired == story(tmp_path / "plain", seed) and any(counts)


@pytest.mark.parametrize("seed", range(4))
def test_the_whole_query_says_the_same_of_added_and_changed_rows(tmp_path, monkeypatch, seed):
    quick = story(tmp_path / "quick", seed)
    monkeypatch.setattr(contest, "is_renewed", lambda _: "false")
    assert quick == story(tmp_path / "plain", seed)


def test_rows_of_two_keys_with_one_hash_are_not_taken_for_each_other(site, monkeypatch):
    def without_the_key(rows):
        return pa.array(np.asarray(rows.columns[-1]).astype(np.uint64))

    monkeypatch.setattr(unchanged, "row_hashes", without_the_key)
    for month, row in ((1, "1,7"), (2, "2,7")):
        site.deliver(f"orders_2024-0{month}.csv", f"id,qty\n{row}\n3,8\n4,9\n5,6\n")
        site.load(mode="snapshot", key="id")
    assert sorted(site.rows()) == [(2, 7), (3, 8), (4, 9), (5, 6)]


def test_an_export_of_which_every_row_has_changed_is_stored_like_any_other(site):
    for month in (1, 2):
        site.deliver(f"orders_2024-0{month}.csv", f"id,qty\n1,{month}\n2,{month}\n")
        site.load(mode="snapshot", key="id")
    (task,) = site.table().scan().plan_files()
    column = pq.read_metadata(task.file.file_path.removeprefix("file://")).row_group(0).column(1)
    assert (column.compression, column.statistics.max, site.rows()) == ("ZSTD", 2, [(1, 2), (2, 2)])
