import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from lakegate.contracts.names import with_bare_keys
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.errors import UnreadableFile
from lakegate.readers import envelope
from lakegate.readers.chunks import Input
from lakegate.readers.xml import reader as xml


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, **settings):
        (tmp_path / "file").write_bytes(text if isinstance(text, bytes) else text.encode())
        chunks = list(xml.read(Input("file", tmp_path / "file", ReaderSettings(**settings))))
        return [with_bare_keys(record) for chunk in chunks for record in chunk.data], chunks[-1].notes

    return write_and_read


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<r><a>1</a><b/></r>", [{"a": "1", "b": None}]),
        ("<shop><p n='1'/><p n='2'/></shop>", [{"n": "1"}, {"n": "2"}]),
        ("<orders/>", []),
        ("<ids><id>1</id><id>2</id></ids>", [{"id": "1"}, {"id": "2"}]),
        ("<orders><order><i n='1'/><i n='2'/></order></orders>", [{"i": [{"n": "1"}, {"n": "2"}]}]),
        ("<order id='7'><i n='1'/><i n='2'/></order>", [{"id": "7", "i": [{"n": "1"}, {"n": "2"}]}]),
        ("<rss v='2'><channel><title>t</title><item><a>1</a></item></channel></rss>", [{"a": "1"}]),
        ("<r a='1'><a u='kg'>2</a></r>", [{"@a": "1", "a": {"u": "kg", "text": "2"}}]),
        ("<r xmlns='u:a' xmlns:d='u:d'><t>1</t><d:t>2</d:t></r>", [{"t": "1", "d:t": "2"}]),
        (
            "<rs xmlns='u:a'><r><t>1</t><d:t xmlns:d='u:d'>2</d:t></r><r><a:t xmlns:a='u:a'>3</a:t>"
            "<e:t xmlns:e='u:d'>4</e:t></r><r><t xmlns='u:d'>5</t></r><r><d:t xmlns:d='u:d'>6</d:t></r></rs>",
            [{"t": "1", "d:t": "2"}, {"t": "3", "e:t": "4"}, {"t": "5"}, {"d:t": "6"}],
        ),
        ("<r><n>1</n><p>a <b>bold</b> word</p></r>", [{"n": "1", "p": "a <b>bold</b> word"}]),
        ("<ps><p><a>1</a>;<b>2</b> ,</p></ps>", [{"a": "1", "b": "2", "text": "; ,"}]),
        ("<ps><p n='0'>-<text>1</text></p></ps>", [{"n": "0", "text": "1", "text_2": "-"}]),
        ("<ps><p><a>1</a> or <b>2</b></p></ps>", [{"p": "<a>1</a> or <b>2</b>"}]),
        ("<!DOCTYPE r [<!ENTITY e 'é'>]><r><a>x<!-- c -->&e;<![CDATA[<]]></a></r>", [{"a": "xé<"}]),
        ("<?xml version='1.0' encoding='ISO-8859-1'?><r><a>é</a></r>".encode("latin-1"), [{"a": "é"}]),
    ],
)
def test_records(read, text, expected):
    assert read(text)[0] == expected


def test_the_setting_names_the_element(read):
    text = "<r><g><p><p>in</p></p></g><g><p n='2'/></g></r>"
    assert read(text, records="p")[0] == [{"p": "in"}, {"n": "2"}]
    assert len(read(text, records=".")[0]) == 1
    with pytest.raises(UnreadableFile, match="no element `q`"):
        read(text, records="q")


def test_a_large_file_is_streamed_and_its_envelope_named(read, monkeypatch):
    monkeypatch.setattr(envelope, "LONG_BYTES", 300)
    monkeypatch.setattr(xml, "_FEED_BYTES", 37)
    monkeypatch.setattr(xml, "CHUNK_BYTES", 500)
    body = "".join(f"<p><n>{n}</n><p>x</p></p>\n" for n in range(200))
    records, notes = read(f"<r id='1'><by>me</by><all>{body}</all><sum>9</sum></r>")
    assert records == [{"n": str(n), "p": "x"} for n in range(200)]
    assert notes.facts == {"records": "r/all/p"}
    assert "@id, by, sum" in notes.warnings[0]


def test_an_external_entity_is_not_read(read, tmp_path):
    (tmp_path / "other").write_text("private")
    with pytest.raises(UnreadableFile, match="never read"):
        read(f"<!DOCTYPE r [<!ENTITY e SYSTEM '{(tmp_path / 'other').as_uri()}'>]><r><a>&e;</a></r>")


def test_entities_that_multiply_are_refused(read):
    entities = "".join(f"<!ENTITY e{n + 1} '{f'&e{n};' * 10}'>" for n in range(7))
    with pytest.raises(UnreadableFile, match="never read"):
        read(f"<!DOCTYPE r [<!ENTITY e0 'ha'>{entities}]><r>&e7;</r>")


@pytest.mark.parametrize(
    ("text", "problem"),
    [("", "empty"), ("<r>\n<a>1</a", "line 2"), ("a,b", "well-formed"), ("<a>" * 60 + "</a>" * 60, "nested")],
)
def test_unreadable_files_say_why(read, text, problem):
    with pytest.raises(UnreadableFile, match=problem):
        read(text)


TEXT = st.text(st.characters(categories=["L", "N", "P", "S", "Zs"]), min_size=1).filter(str.strip)


@given(st.lists(st.fixed_dictionaries({"a": TEXT, "b": TEXT})))
def test_round_trip(read, records):
    root = etree.Element("rows")
    for record in records:
        etree.SubElement(etree.SubElement(root, "row", a=record["a"]), "b").text = record["b"]
    assert read(etree.tostring(root))[0] == records


@pytest.mark.parametrize(("first", "is_told"), [("<a>1</a>", True), ("a <b>bold</b> word", False), ("plain", False)])
def test_prose_among_records_with_fields_is_told(read, first, is_told):
    warnings = read(f"<ps><p>{first}</p><p n='1'><a>2</a>oops</p></ps>")[1].warnings
    assert any("words between their elements" in warning for warning in warnings) == is_told


def test_a_streamed_file_warns_once(site, monkeypatch):
    monkeypatch.setattr(envelope, "LONG_BYTES", 300)
    monkeypatch.setattr(xml, "_FEED_BYTES", 100)
    monkeypatch.setattr(xml, "CHUNK_BYTES", 500)
    site.deliver("orders.xml", "<orders>" + "<order><n>1</n></order>loose" * 50 + "<sum>9</sum></orders>")
    [warning] = site.load().tables[0].warnings
    assert "text between the records, sum" in warning


@pytest.mark.parametrize("mask", ["hash", "drop"])
@pytest.mark.parametrize(("tag", "attribute"), [("email", ""), ("EMail", " n='1'"), ("x:email", "")])
def test_text_between_the_elements_never_shows_a_masked_one(site, mask, tag, attribute):
    site.configure({"LAKEGATE_MASK_KEY": "k" * 32})
    site.state_tables(f"orders: {{on_drift: evolve, columns: {{id: long, email: {{type: string, mask: {mask}}}}}}}")
    record = f"<order{attribute}><id>1</id>{{}}<{tag}>secret@example.org</{tag}></order>".format
    site.deliver("orders.xml", f"<orders xmlns='u' xmlns:x='u'>{record('')}{record('oops')}</orders>")
    refusal = str(site.refused())
    assert "line 2" in refusal and "masked email" in refusal and "secret" not in refusal
    site.deliver("orders.xml", f"<orders xmlns='u' xmlns:x='u'>{record('')}{record(';')}</orders>")
    site.load()
    assert len(site.rows()) == 2 and all(1 in row for row in site.rows()) and "secret" not in repr(site.rows())
