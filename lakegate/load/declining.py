"""Remembers `--skip` where no ledger can: for what cannot be opened, and for what no table takes."""

from collections.abc import Iterable
from functools import cached_property

from lakegate.lake.store import side_by_side
from lakegate.load.supply import Supply
from lakegate.load.waiting import Refusals
from lakegate.sources.units import Unit


class Declining:
    """Such a unit is loaded once the contract lets it be opened and gives it a table."""

    def __init__(self, supply: Supply) -> None:
        self._request, self._store = supply.request, Refusals(supply.workspace, supply.feed.dataset)

    def covers(self, unit: Unit) -> bool:
        """Whether this load declines it, or an earlier one declined the same content."""
        is_marked = bool(self._marks) and self._store.is_marked(self._marks, _name(unit), unit.sha256)
        return (is_marked and not self._request.names_after_reload(unit)) or unit.matches(*self._request.skip)

    def remember(self, units: Iterable[Unit]) -> None:
        new = [unit for unit in units if unit.matches(*self._request.skip)]
        side_by_side(lambda unit: self._store.mark(_name(unit), unit.sha256, "declined"), new)

    @cached_property
    def _marks(self) -> set[str]:
        return set(self._store.read()[1] if self._store.dataset.text else ())


def _name(unit: Unit) -> str:
    """Not its location, under which a mark would keep the file out whatever the contract says."""
    return f"\0{unit.shown}"
