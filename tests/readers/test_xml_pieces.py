"""A large document gives the same rows, warnings and errors in pieces as in one stream."""

import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import UnreadableFile
from lakegate.readers import envelope
from lakegate.readers.chunks import Input
from lakegate.readers.xml import pieces
from lakegate.readers.xml import reader as xml

RECORDS = [
    "<p n='{n}'><a>x{n}</a></p>",
    "<p n='{n}' t='/>'/>",
    "<p\nn='{n}'><a>é &e; &lt;p&gt;</a></p >",
    "<p n='{n}'><d:a>{n}</d:a></p>",
]
TRAPS = [
    "<p n='{n}'><a><![CDATA[" + "<p n='no'></p>" * 20 + "]]></a></p>",
    "<!-- " + "<p n='no'/>" * 20 + " -->",
    "<?note " + "<p n='no'/>" * 20 + " ?>",
    "<p n='{n}'><a>" + "word " * 40 + "<p>inner</p></a></p>",
    "<other>" + "<p n='other'/>" * 20 + "</other>",
    "</all><all xmlns:d='u:else' xmlns='u:else'>",
    "loose text",
    "<sum>9</sum>",
]
OPENINGS = ["", "<by>me</by>", "<!-- <p> -->", "<about><p>no record</p></about>"]


def document(seed):
    chance = random.Random(seed)
    body = [chance.choice(RECORDS) for _ in range(120)]
    for _ in range(seed % 3):
        body.insert(chance.randrange(60, 120), chance.choice(TRAPS))
    records = "\n".join(text.format(n=n) for n, text in enumerate(body))
    opening = f"<!DOCTYPE r [<!ENTITY e 'ü'>]><r id='1' xmlns:d='u:d'>{OPENINGS[seed // 3 % 8 // 2 * (seed % 2)]}"
    return f"\n {opening}<all>{records}</all><end/></r>"


@pytest.fixture
def both_ways(tmp_path, monkeypatch):
    """What the stream gives, what the pieces give, and how many rows came from pieces."""
    monkeypatch.setattr(envelope, "LONG_BYTES", 600)
    monkeypatch.setattr(pieces, "PIECE_BYTES", 150)
    monkeypatch.setattr(pieces, "may_start_processes", lambda: True)

    def outcome(source, least):
        monkeypatch.setattr(pieces, "LEAST_BYTES", least)
        try:
            chunks = list(xml.read(source))
        except UnreadableFile as error:
            return str(error), 0
        tables = [chunk.data for chunk in chunks if not isinstance(chunk.data, list)]
        rows = [row for one in chunks for row in (one.data if isinstance(one.data, list) else one.data.to_pylist())]
        stated = [{name: value for name, value in row.items() if value is not None} for row in rows]
        lines = [line for chunk in chunks for line in chunk.lines.tolist()]
        return (stated, lines, chunks[-1].notes), sum(map(len, tables))

    def read(content, **settings):
        (tmp_path / "file").write_bytes(content)
        source = Input("file", tmp_path / "file", ReaderSettings(**settings))
        return outcome(source, 2**40)[0], *outcome(source, 0)

    return read


@pytest.fixture
def threads(monkeypatch):
    """They start much sooner."""
    monkeypatch.setattr(pieces, "worker_processes", ThreadPoolExecutor)


@pytest.mark.parametrize("records", [None, "all/p"])
def test_pieces_give_what_the_stream_gives(both_ways, threads, records):
    shares = []
    for seed in range(150):
        streamed, in_pieces, rows = both_ways(document(seed).encode(), records=records)
        assert in_pieces == streamed and len(streamed[0]) >= 60, seed
        shares.append(rows)
    assert sum(rows > 100 for rows in shares) > 30 and sum(0 < rows < 100 for rows in shares) > 10


@pytest.mark.parametrize("encoding", ["iso-8859-1", "utf-16", "utf-8-sig"])
def test_other_encodings(both_ways, threads, encoding):
    text = f"<?xml version='1.0' encoding='{encoding.removesuffix('-sig')}'?>{document(0)}"
    streamed, in_pieces, _ = both_ways(text.encode(encoding))
    assert in_pieces == streamed and any(row.get("a") == "é ü <p>" for row in streamed[0])


@pytest.mark.parametrize("damage", ["<p><a></p>", "&unknown;", "</r>", "<p>" + "<a>" * 60 + "</a>" * 60 + "</p>"])
def test_damage_is_told_with_its_own_line(both_ways, threads, damage):
    text = document(0)
    middle = text.index("\n<p", len(text) // 2)
    for spoilt in (text[:middle] + damage + text[middle:], text[:middle]):
        streamed, in_pieces, _ = both_ways(spoilt.encode())
        assert isinstance(streamed, str) and in_pieces == streamed


class Fatal(pieces._Frame):
    def read(self, place):
        return os._exit(1) if place[0] > 2000 else super().read(place)


@pytest.mark.slow
def test_the_stream_takes_over_from_a_process_that_dies(both_ways, monkeypatch):
    monkeypatch.setattr(pieces, "_Frame", Fatal)
    streamed, in_pieces, rows = both_ways(document(0).encode())
    assert in_pieces == streamed and rows < 100


@pytest.mark.slow
def test_a_large_document_from_the_shell(site):
    filling = "long text " * 30
    records = (
        f"<order id='{n}'><tag>a</tag>{'<tag>b</tag>' * (n > 39_000)}<note>{filling}</note></order>"
        for n in range(40_000)
    )
    assert site.deliver("orders.xml", f"<orders>{''.join(records)}</orders>").stat().st_size > pieces.LEAST_BYTES
    assert site.run("load", site.source, "--dataset", "shop", "--yes").returncode == 0
    rows = sorted(site.rows(lineage=True))
    assert [row[:3] for row in rows] == [(n, ["a", "b"] if n > 39_000 else ["a"], filling) for n in range(40_000)]
    assert site.project.sql("SELECT count(*) FROM raw.shop.orders WHERE _source_row = id + 1").item() == 40_000
    site.require_provable()
