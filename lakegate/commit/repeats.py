"""An incremental fetch asks from the last value on, so it repeats rows. Those that the table has are struck out."""

from lakegate.commit.keyed.merging import overlapping
from lakegate.commit.row_sets import RowSet
from lakegate.commit.write import Write
from lakegate.contracts.names import LINEAGE, fold, quoted
from lakegate.lake.duck import connect


def strike_repeats(write: Write, incoming: RowSet, held: RowSet) -> None:
    """Equal rows are counted: if the table has two and the fetch brings three, one is new."""
    incremental, last = write.contract.incremental, write.ledger.commit
    fetched = [n for n, entry in write.read.items() if entry.unit.is_increment and n not in write.retiring]
    if not (incremental and last and fetched and incoming.parts):
        return
    columns = [field.name for field in write.definition.schema.fields if field.name not in LINEAGE]
    if not write.contract.key:  # a row is still the same one when the source has gained a column
        columns = [name for name in columns if name in last.contract.get("columns", columns)]
    cursor = [name for name in columns if name == fold(incremental.column)]
    names = ", ".join(map(quoted, columns))
    equal = " AND ".join(f"one.{name} IS NOT DISTINCT FROM other.{name}" for name in map(quoted, columns))
    is_fetched = f"_entry IN ({', '.join(map(str, fetched))})"  # the other staged rows are held ones, being reloaded
    with connect(write.spill) as sql:
        sql.register("incoming_rows", incoming.stream(columns))
        sql.register("held_rows", held.stream(columns, overlapping(write, incoming, held, cursor)))
        sql.execute(f"""
            CREATE TABLE staged AS FROM incoming_rows;
            CREATE TABLE incoming AS SELECT *, row_number() OVER (PARTITION BY {names} ORDER BY _entry, _line) AS _nth
            FROM staged WHERE {is_fetched};
            CREATE TABLE held AS SELECT {names}, count(*) AS _rows
            FROM (FROM held_rows UNION ALL FROM staged WHERE NOT {is_fetched}) AS one
            SEMI JOIN incoming AS other ON {equal} GROUP BY ALL;
        """)
        repeats = f"SELECT one.* FROM incoming AS one JOIN held AS other ON {equal} WHERE _nth <= _rows"
        for batch in sql.sql(f"SELECT _part, _position, _entry, _line FROM ({repeats})").to_arrow_reader():
            incoming.strike(batch)
