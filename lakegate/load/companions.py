"""Which files cannot be loaded without another, which must come after it, and which take its place."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from lakegate.commit.scopes import Scope, by_name, newest_of, plain_name, scope_of
from lakegate.contracts.names import SOURCE_DATE, fold
from lakegate.contracts.reader_settings import DateOrder
from lakegate.load.refusals import Part, Refusal
from lakegate.load.senders import presumed_for
from lakegate.load.supply import Supply
from lakegate.load.table_load import TableLoad
from lakegate.sources.discovery import Discovery
from lakegate.sources.listing import SourceFile
from lakegate.sources.path_times import PathTime, readings
from lakegate.sources.paths import may_match, natural_order, path_date, path_facts
from lakegate.sources.routing import Router
from lakegate.sources.units import Unit


@dataclass(frozen=True)
class Companions:
    """The rules of one table."""

    load: TableLoad

    def scope(self, unit: Unit) -> Scope:
        contract = self.load.contract
        return scope_of(presumed_for(unit, contract) if contract.scope else unit, contract.scope)

    def whole_of(self, unit: Unit) -> Hashable | None:
        """Equal for the files that take the place of held rows only together."""
        load, contract = self.load, self.load.contract
        if load.mode.rereads_seen:
            by_path = {SOURCE_DATE, *(fold(name) for name, _ in unit.values)}
            is_by_path = contract.partition_by and by_path >= set(contract.partition_by)
            values = tuple(value for value in unit.values if fold(value[0]) in contract.partition_by)
            return load.name, (unit.date, values) if is_by_path else None
        if load.mode.delivers_whole and not contract.scope and unit.time:
            return load.name, unit.time
        return (load.name, self.scope(unit), unit.export) if load.mode.delivers_whole or contract.scope else None

    def delivery_of(self, unit: Unit) -> Hashable:
        """Equal for the files whose rows are counted together."""
        contract = self.load.contract
        is_by_date = contract.dated_by_path and not contract.has_senders
        return unit.date if is_by_date else self.whole_of(unit) or unit.file

    def following(
        self, waiting: Sequence[Unit], offered: Sequence[Unit], since: Mapping[str, str]
    ) -> Iterator[tuple[Unit, Unit]]:
        """Where order matters: each offered unit that comes after a waiting one of its scope, with the first such.

        Files go by the times in their paths, then by `since`, then by name.
        """
        if not (waiting and (self.load.mode.delivers_whole or self.load.contract.applies_changes)):
            return
        units = [*waiting, *offered]
        times = readings([unit.path for unit in units], self.load.dataset.contract.path_date_order)[0]

        def place(at: int) -> tuple[PathTime, str, tuple[str, str]]:
            location = units[at].file
            return times[at] or PathTime(datetime.max), since.get(location, "later"), natural_order(location)

        first: dict[Scope, Unit] = {}
        for at in sorted(range(len(units)), key=place):
            if at < len(waiting):
                first.setdefault(self.scope(units[at]), units[at])
            elif ahead := first.get(self.scope(units[at])):
                yield units[at], ahead

    def supersedes(self, new: Unit, old: Unit, came_together: bool) -> bool:
        """For two files of one scope, of which `old` waits."""
        if self.load.policies.on_changed_file == "append" or new.file == old.file:
            return False
        if (self.load.contract.applies_changes or new.export == old.export) and plain_name(new) != plain_name(old):
            return False
        if self.load.mode.delivers_whole and new.time != old.time:  # each of them is a version in the history
            return False
        return newest_of(sorted([old, new], key=by_name) if came_together else [old, new]) is new


def superseded(
    waiting: Sequence[Refusal], new: Sequence[tuple[Part, str]], rules: Mapping[str, Companions], is_decided: bool
) -> Iterator[tuple[Refusal, str]]:
    """The waiting files for all of whose parts one of the `new` ones, each with its id, now speaks; and its location.

    Of files that came together only the names tell which is newer, so someone must have decided for that one.
    """
    by_scope: dict[tuple[str, Scope], list[tuple[Unit, str]]] = {}
    for part, identity in new:
        if (scope := rules[part.table].scope(part.unit)) and None not in scope:
            by_scope.setdefault((part.table, scope), []).append((part.unit, identity))
    known = {refusal.id: refusal.at for refusal in waiting}
    for refusal in waiting if by_scope else ():
        takers = []
        for part in (part for part in refusal.parts if part.table in rules):
            table, taker = rules[part.table], None
            for unit, identity in by_scope.get((part.table, table.scope(part.unit)), ()):
                is_older = identity in known and known[identity] < refusal.at
                together = identity in refusal.beside or known.get(identity) == refusal.at
                if not is_older and (is_decided or not together) and table.supersedes(unit, part.unit, together):
                    taker = unit.file
            takers += [taker] if not table.load.parent else []
        if takers and all(takers):
            yield refusal, takers[0] or ""


def presumed_parts(supply: Supply, file: SourceFile, sha256: str, order: DateOrder | None) -> list[Part]:
    """For a file that cannot be opened, which is the only sure way to know the tables of a workbook or archive."""
    contract, day = supply.feed.dataset.contract.as_fed, path_date(file.relative, order)
    candidate = Discovery(contract, supply.bronze, order, lone=False).preview(file)
    tables = (
        (candidate and Router(contract).by_path(candidate))
        or [name for name, one in contract.tables.items() if any(may_match(file.relative, p) for p in one.files)]
        or [name for name, one in contract.tables.items() if one.dated_by_path == bool(day) and not one.files]
    )
    unit = Unit(file.location, file.relative, sha256, file.size, "", date=day, values=path_facts(file.relative).values)
    wanted = (name for name in tables if name in (supply.request.selected_tables or tables))
    return [Part(name, unit, day if contract.tables[name].dated_by_path else None) for name in wanted]
