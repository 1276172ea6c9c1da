"""What a table's contract gets from its shape: a list's table its parent's key, and an unpivoted one fewer columns."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from lakegate.conform.column import Column
from lakegate.conform.matching import column_named
from lakegate.contracts.columns import ColumnContract
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import NANOS_SUFFIX, POSITION
from lakegate.contracts.reshaping import Parent
from lakegate.errors import LakegateError
from lakegate.gates.results import listed
from lakegate.sources.units import Unit


def with_inherited(
    contract: TableContract, above: Mapping[str, ColumnContract], inherited: Mapping[str, str], former: Collection[str]
) -> TableContract:
    """`above` are the parent's columns, of which `inherited` names some. `former` ones were inherited before."""

    def column(name: str, theirs: ColumnContract) -> ColumnContract:
        own = contract.columns.get(name, theirs)
        # A guess that is hashed is hashed as text.
        typing = {"type": theirs.type, "guessed": theirs.guessed and bool(theirs.mask), "mask": theirs.mask}
        return ColumnContract(**typing, description=own.description)

    position = ColumnContract(type="int")
    columns = {
        name: column(name, position if theirs == POSITION else above[theirs]) for name, theirs in inherited.items()
    }
    columns |= {name: one for name, one in contract.columns.items() if name not in (*columns, *former)}
    return contract.model_copy(update={"columns": columns})


def require_list(dataset: Dataset, name: str, parent: Parent, columns: Sequence[Column]) -> None:
    """A mistyped path would give an empty table. `columns` are the parent's."""
    for step in (parent.column, *parent.fields):
        found = {column.name: column for column in columns}
        if (column := found.get(column_named(step, columns))) is None:
            raise LakegateError(
                f"{dataset.shown_path}: tables.{name}.parent: {parent.table} has no {parent.list}. In that place it "
                f"has {', '.join(listed(list(found), 30)) or 'no fields'}. Correct `list`; or if the files are yet to "
                f"bring it, declare it in {parent.table}. Nothing was loaded."
            )
        if column.mask:  # its fields are not known
            return
        columns = column.fields


def without_unpivoted(dataset: Dataset, name: str, contract: TableContract, units: Iterable[Unit]) -> TableContract:
    """The columns that `unpivot` does not keep are rows, so they leave the contract and the table."""
    if not (unpivot := contract.unpivot):
        return contract
    columns = [Column.of(title, column, contract.reader) for title, column in contract.columns.items()]
    of_paths = {key for unit in units for key in unit.added_columns} | set(contract.captures)
    kept = {column_named(one, columns) for one in (*unpivot.keep, *of_paths)} | {*unpivot.made, *contract.computed}
    staying = {
        title: one
        for title, one in contract.columns.items()
        if title.removesuffix(NANOS_SUFFIX) in kept or title in kept
    }
    for title, column in contract.columns.items():
        if title not in staying and (column.mask or column.rules):
            raise LakegateError(
                f"{dataset.shown_path}: tables.{name}: {title} has a {'mask' if column.mask else 'rule'}, and "
                f"`unpivot` would put its values in {unpivot.value} without. Add it to `keep`. Nothing was loaded."
            )
    return contract.model_copy(update={"columns": staying})
