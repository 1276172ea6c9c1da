"""How a table's data files lose rows: each is written again, or stays and gets a delete file."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from lakegate.commit.row_sets import RowSet
from lakegate.lake.parts import DataPart
from lakegate.lake.settings import DeleteFiles

if TYPE_CHECKING:
    from lakegate.commit.live import LiveFiles

_MOST_DELETED = 0.2  # of a file's rows, since readers still read those
_LEAST_FILE_BYTES = 2**20
_LEAST_BYTES = 16 * 2**20  # less is soon written again, and a table without delete files is quicker to read


class Removal(NamedTuple):
    files: frozenset[str] = frozenset()
    """The data files that leave the table."""
    rewritten: Sequence[DataPart] = ()
    """New files with the rest of their rows."""
    with_deletes: Sequence[DataPart] = ()
    """The data files that stay and lose rows."""

    def left_of(self, parts: Sequence[DataPart]) -> list[DataPart]:
        changed = {part.url: part for part in self.with_deletes}
        return [*(changed.get(part.url, part) for part in parts if part.url not in self.files), *self.rewritten]


def remove_struck(held: RowSet, live: "LiveFiles", folder: str, delete_files: DeleteFiles) -> Removal:
    """Of the rows that were struck from a table's own files."""
    # A new delete file takes the place of its data file's earlier ones, since some engines count rows by subtracting.
    is_possible = delete_files != "never" and not held.is_whole and live.delete_targets is not None
    staying = [part for part in held.with_deletes() if part.rows] if is_possible else []
    if delete_files == "large":
        staying = [part for part in staying if part.size >= _LEAST_FILE_BYTES and part.share_deleted <= _MOST_DELETED]
        staying = staying if sum(part.size for part in staying) >= _LEAST_BYTES else []
    removed, rewritten = held.rewrite(folder, but={part.url for part in staying})
    return Removal(frozenset(removed), rewritten, staying)
