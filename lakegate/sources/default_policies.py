"""How increments and whole database tables are written, where neither a flag nor the contract says."""

from collections.abc import Sequence

from lakegate.contracts.model import Policies, TableContract
from lakegate.sources.kinds import DATABASE, kind_of
from lakegate.sources.units import Unit


def default_policies(table: TableContract, units: Sequence[Unit]) -> Policies:
    """`units` are those that the table has accepted, and then those that it is offered. The last one decides."""
    if units and units[-1].is_increment:
        return Policies(on_duplicate="replace")
    if not units or kind_of(units[-1].location) != DATABASE:
        return Policies()
    fetched = [unit for unit in units if kind_of(unit.location) == DATABASE]
    if table.key and (table.history or len({unit.sha256 for unit in fetched}) > 1):
        return Policies(mode="snapshot")
    if len(fetched) > 1 and fetched[-2].is_increment:
        return Policies(mode="overwrite")
    return Policies(on_changed_file="replace")
