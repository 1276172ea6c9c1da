"""Leaves out the rows that an incremental fetch brings again because it looks back."""

from collections.abc import Sequence

from lakegate.commit.keyed.merging import overlapping
from lakegate.commit.row_sets import RowSet
from lakegate.commit.write import Write
from lakegate.contracts.names import LINEAGE, fold, quoted
from lakegate.lake.duck import connect


def strike_repeats(write: Write, incoming: RowSet, held: RowSet) -> None:
    """Equal rows are counted: if the table has two and the fetch brings three, one is new."""
    incremental, table = write.contract.incremental, write.live.table
    fetched = [number for number in write.arrived if write.read[number].unit.is_increment]
    if not (incremental and table and fetched and incoming.parts):
        return
    columns = [field.name for field in write.definition.schema.fields if field.name not in LINEAGE]
    layouts = {tuple(columns)}
    if not write.contract.key:  # a row is still the same one when the source has lost or gained a column
        columns = [name for name in columns if name in write.given_columns] or columns
        earlier = (tuple(name for name in columns if name in old.column_names) for old in table.metadata.schemas)
        layouts = {tuple(columns), *filter(None, earlier)}
    cursor = [name for name in columns if name == fold(incremental.column)]
    is_fetched = f"_entry IN ({', '.join(map(str, fetched))})"  # the other staged rows are held ones, being reloaded
    with connect(write.spill) as sql:
        sql.register("incoming_rows", incoming.stream(columns))
        sql.register("held_rows", held.stream(columns, overlapping(write, incoming, held, cursor)))
        shared = [name for name in columns if all(name in layout for layout in layouts)]
        sql.execute(f"""
            CREATE TABLE staged AS FROM incoming_rows;
            CREATE TABLE incoming AS FROM staged WHERE {is_fetched};
            CREATE TABLE held AS FROM (
                SELECT *, true AS _is_held FROM held_rows UNION ALL SELECT *, false FROM staged WHERE NOT {is_fetched}
            ) AS one SEMI JOIN incoming AS other ON {_equal(shared)};
        """)
        for compared in sorted(layouts, key=len, reverse=True):
            numbered = f"rowid AS _row, *, row_number() OVER (PARTITION BY {', '.join(map(quoted, compared))}"
            lacks_others = " AND ".join(f"{quoted(name)} IS NULL" for name in columns if name not in compared)
            gains = " OR ".join(f"one.{quoted(name)} IS NOT NULL" for name in columns if name not in compared)
            sql.execute(f"""
                CREATE OR REPLACE TABLE repeats AS
                SELECT one._row, other._row AS _held_row, other._is_held AND ({gains or "false"}) AS _gains,
                    if(_gains, other._part, one._part) AS _part, if(_gains, other._entry, one._entry) AS _entry,
                    if(_gains, other._offset, one._offset) AS _offset
                FROM (SELECT {numbered} ORDER BY _entry, _line) AS _nth FROM incoming) AS one
                JOIN (SELECT {numbered}) AS _nth FROM held WHERE {lacks_others or "true"}) AS other
                ON {_equal([*compared, "_nth"])};
                DELETE FROM incoming WHERE rowid IN (SELECT _row FROM repeats);
                DELETE FROM held WHERE rowid IN (SELECT _held_row FROM repeats);
            """)
            # A repeat that has values in new columns takes the place of the held row.
            for rows, gains in ((incoming, "false"), (held, "true")):
                for batch in sql.sql(f"FROM repeats WHERE _gains = {gains}").to_arrow_reader():
                    rows.strike(batch)


def _equal(columns: Sequence[str]) -> str:
    return " AND ".join(f"one.{name} IS NOT DISTINCT FROM other.{name}" for name in map(quoted, columns)) or "true"
