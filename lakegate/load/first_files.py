"""What a table's first files settle about how all of its files are read. It is written into the contract."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from lakegate.commit.ledger import Ledger
from lakegate.contracts.names import fold
from lakegate.errors import LakegateError
from lakegate.load.drafting import spread
from lakegate.migration.readings import guessed_header_rows
from lakegate.readers.envelope import WHOLE_DOCUMENT
from lakegate.readers.formats import FORMATS
from lakegate.readers.json.groups import KEYED_LISTS
from lakegate.sources.opening import Opener, Sample
from lakegate.sources.units import Unit

Sampler = Callable[[Opener, Unit], Sample]


def header_rows(sample: Sampler, opener: Opener, ledger: Ledger, units: Sequence[Unit]) -> dict[str, int]:
    """The setting, where the header has several rows and the contract is yet to say so."""
    settings, read = opener.settings, [entry for entry in ledger.entries if entry.rows_read]
    if (
        not units
        or settings.header is not None
        or settings.header_rows
        or not guessed_header_rows(e.reading_rules for e in read)
    ):
        return {}
    first = [entry.unit for entry in read if entry.state == "held"] or units
    rows = 1
    for unit in spread([unit for unit in first if FORMATS[unit.format].has_header]):
        with suppress(LakegateError, FileNotFoundError):  # whatever reads the file will report it
            rows = max(rows, sample(replace(opener, known_columns=(), name_rows=0), unit).notes.header_rows)
    return {"header_rows": rows} if rows > 1 else {}


def keyed_lists(samples: Sequence[Sample]) -> tuple[str, ...]:
    """The columns of lists that are keyed by id. By them a file with only one key is read like the others."""
    keyed = (sample for sample in samples if sample.notes.facts.get("shape") == KEYED_LISTS)
    return tuple(dict.fromkeys(fold(header) for sample in keyed for header in sample.table.column_names))


def whole_documents(samples: Sequence[Sample]) -> dict[str, str]:
    """The setting, where the list that gives one file its rows is only a field of another."""
    unwrapped = [sample for sample in samples if sample.notes.facts.get("records")]
    lists = {sample.notes.facts["records"].partition(".")[0] for sample in unwrapped}
    lists.difference_update(*(sample.table.column_names for sample in unwrapped))
    return {"records": WHOLE_DOCUMENT} if any(lists.intersection(one.table.column_names) for one in samples) else {}
