"""The settings that an entry's file was read under, as far as they may differ from its table's last contract."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from lakegate.commit.entries import Entry
from lakegate.commit.scopes import sender_of
from lakegate.conform.column import READER_DEFAULTS
from lakegate.contracts.gate_specs import GateSpec
from lakegate.contracts.model import TableContract
from lakegate.contracts.reader_settings import ReaderSettings
from lakegate.contracts.yaml_files import Strict
from lakegate.migration.readings import guessed_header_rows
from lakegate.sources.units import Unit


class ReadWith(Strict):
    reader: ReaderSettings = ReaderSettings()
    gates: tuple[GateSpec, ...] = ()
    """Those that reject rows."""
    columns: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    """The value settings of the columns whose edits have not reached it yet."""
    conventions: dict[str, str] = {}  # noqa: RUF012
    """The date order and decimal mark that its sender's files showed."""

    @classmethod
    def today(cls, contract: TableContract, unit: Unit | None = None) -> "ReadWith":
        """For a `unit`, with its sender's own settings."""
        own = contract.stated_for(sender_of(unit, contract.scope)) if unit and contract.senders else {}
        gates = tuple(gate for gate in contract.gates if gate.severity == "reject")
        return cls(reader=contract.reader.model_copy(update=own) if own else contract.reader, gates=gates)

    @classmethod
    def of(cls, entry: Entry, contract: TableContract) -> "ReadWith":
        recorded = _parsed(entry.read_with)
        if (
            contract.reader.header_rows
            and not recorded.reader.header_rows
            and guessed_header_rows([entry.reading_rules])
        ):
            reader = recorded.reader.model_copy(update={"header_rows": contract.reader.header_rows})
            return recorded.model_copy(update={"reader": reader})
        return recorded

    @property
    def text(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    @property
    def in_force(self) -> dict[str, str]:
        """Its date order and decimal mark, where it has them. What the contract states wins."""
        return self.conventions | self.reader.model_dump(include=set(READER_DEFAULTS), exclude_none=True)

    def applied_to(self, contract: TableContract) -> TableContract:
        """The contract's columns and types, read as they were then."""
        columns = {name: one.model_copy(update=self.columns.get(name)) for name, one in contract.columns.items()}
        return contract.model_copy(update={"reader": self.reader.model_copy(update=self.in_force), "columns": columns})


def has_todays_reader(entry: Entry, contract: TableContract) -> bool:
    return ReadWith.of(entry, contract).reader == ReadWith.today(contract, entry.unit).reader


def yielding_to_reader(contract: TableContract, committed: TableContract) -> TableContract:
    """A new `date_order` or `decimal_mark` under `reader` takes the place of those that a draft gave the columns."""
    columns = dict(contract.columns)
    for setting in READER_DEFAULTS:
        if getattr(contract.reader, setting) not in (None, getattr(committed.reader, setting)):
            for name, old in committed.columns.items():
                if (
                    name in columns
                    and columns[name].guessed
                    and getattr(columns[name], setting) == getattr(old, setting)
                ):
                    columns[name] = columns[name].model_copy(update={setting: None})
    return contract.model_copy(update={"columns": columns})


def with_reader_defaults(entries: Sequence[Entry], defaults: Mapping[str, Any]) -> Sequence[Entry]:
    """The entries go on being read with settings that their columns no longer state."""

    def keeping(entry: Entry) -> Entry:
        recorded = _parsed(entry.read_with)
        reader = recorded.reader.model_copy(update=defaults)
        return entry._replace(read_with=recorded.model_copy(update={"reader": reader}).text)

    return list(map(keeping, entries)) if defaults else entries


def by_reading(entries: Iterable[Entry], contract: TableContract) -> list[tuple[ReadWith, list[Entry]]]:
    """Usually there is one group."""
    groups: dict[tuple[str, int], list[Entry]] = defaultdict(list)
    for entry in entries:
        groups[entry.read_with, entry.reading_rules].append(entry)
    return [(ReadWith.of(group[0], contract), group) for group in groups.values()]


@lru_cache
def _parsed(text: str) -> ReadWith:
    return ReadWith.model_validate_json(text)
