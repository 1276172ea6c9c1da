from hypothesis import given
from hypothesis import strategies as st

from lakegate.readers.chunks import Input
from lakegate.readers.delimited import reader as delimited

SOUND = ["1,x,y", "2,,", '3,"a\nb",c', '8,"é, ""so""",', '9,"=""007""",z']
ODD = ["4,short", "5,a,b,long", "", ",,", '6,5" disk,z', '7,"open,z', 'shut",z', "# a,remark,", "id,a,b", "Total,1,"]
LINES = st.lists(st.sampled_from(SOUND), max_size=16) | st.lists(st.sampled_from(SOUND + ODD), max_size=6)
FILES = st.tuples(LINES, st.sampled_from(["\n", "\r\n", "\r"]), st.booleans())


def described(chunks):
    return [
        (chunk.data.to_pylist(), [(line, chunk.raw(line)) for line in chunk.lines], chunk.rejects, chunk.notes)
        for chunk in chunks
    ]


@given(st.lists(FILES, min_size=2, max_size=5))
def test_small_files_read_together_are_as_each_alone(tmp_path_factory, files):
    folder, sources = tmp_path_factory.mktemp("small"), []
    for number, (lines, ending, ends_line) in enumerate(files):
        (folder / str(number)).write_bytes((ending.join(["id,a,b", *lines]) + ending * ends_line).encode())
        sources.append(Input(f"{number}.csv", folder / str(number), known_columns=("id", "a", "b")))
    together = list(delimited.read_small(sources))
    for place, source in enumerate(sources):
        assert described(chunk for own, chunk in together if own == place) == described(delimited.read(source))
