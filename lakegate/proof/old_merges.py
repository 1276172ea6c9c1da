"""Works out which rows the merges and overwrites of lakegate 0.1 kept, which its ledgers did not record.

They did record how many rows each file had after each load. So each load is tried under every policy that it can have
had, and the result that agrees with those counts is taken.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import duckdb
import pyarrow as pa

from lakegate.commit.entries import Commit, Entry
from lakegate.commit.ledger import Ledger
from lakegate.commit.row_sets import RowSet
from lakegate.contracts.files import Dataset
from lakegate.contracts.names import quoted
from lakegate.errors import LakegateError
from lakegate.lake.duck import connect

_WINNERS = {"skip": "_entry, _line", "replace": "_entry DESC, _line DESC"}


def loaded_entries(ledger: Ledger, wanted: Sequence[Entry]) -> list[Entry]:
    """Every file whose rows can have displaced those of the wanted entries."""
    return list({entry.number: entry for past, _ in _loads(ledger, wanted) for entry in past.held}.values())


def replay_merges(
    rows: RowSet, ledger: Ledger, wanted: Sequence[Entry], dataset: Dataset, name: str, folder: Path
) -> None:
    """Strikes out of `rows`, which has all rows of `loaded_entries`, those that the table did not keep."""
    loads, table = list(_loads(ledger, wanted)), dataset.contract.tables.get(name)
    stated = (table and table.on_duplicate) or dataset.contract.on_duplicate
    partitions = pa.table({"_part": range(len(rows.parts)), "_partition": [repr(p.partition) for p in rows.parts]})
    with connect(folder) as sql:
        sql.register("stream", rows.stream(sorted({c for _, commit in loads for c in commit.contract.get("key", ())})))
        sql.register("partitions", partitions)
        sql.execute("CREATE TABLE staged AS FROM stream JOIN partitions USING (_part)")
        sql.execute("CREATE TABLE held AS FROM staged LIMIT 0")
        first_new = 0
        for past, commit in loads:
            sql.register(
                "counts", pa.table({"_entry": [e.number for e in past.held], "n": [e.rows_held for e in past.held]})
            )
            possible = _possible(sql, commit, first_new)
            chosen = [query for policy, query in possible if policy == stated] or [query for _, query in possible]
            if not chosen or any(
                sql.sql(f"({chosen[0]}) EXCEPT ALL ({other})").limit(1).fetchall() for other in chosen
            ):
                remedy = f". If you know, set on_duplicate to skip or replace in {dataset.shown_path}" * bool(chosen)
                raise LakegateError(f"lakegate 0.1 did not record which rows load {commit.load_id} kept{remedy}")
            sql.execute(f"CREATE OR REPLACE TABLE held AS {chosen[0]}")
            first_new = past.next_number
        for batch in sql.sql("FROM staged ANTI JOIN held USING (_part, _position)").to_arrow_reader():
            rows.strike(batch)


def _loads(ledger: Ledger, wanted: Sequence[Entry]) -> Iterator[tuple[Ledger, Commit]]:
    """Oldest first, until the wanted entries have the rows that they have now."""
    final = {(entry.number, entry.rows_held) for entry in wanted}
    for past, commit in reversed(list(ledger.standing())):
        yield past, commit
        if final <= {(entry.number, entry.rows_held) for entry in past.held}:
            return


def _possible(sql: duckdb.DuckDBPyConnection, commit: Commit, first_new: int) -> list[tuple[str, str]]:
    """A query for the table after the load, for each policy under which it has the recorded counts."""
    incoming = f"FROM staged SEMI JOIN counts USING (_entry) WHERE _entry >= {first_new}"
    staying = "FROM held SEMI JOIN (FROM counts WHERE n > 0) USING (_entry)"
    overwritten = f"{staying} WHERE _partition NOT IN (SELECT _partition {incoming})"
    key, possible = ", ".join(map(quoted, commit.contract.get("key", ()))), []
    for held, (policy, order) in product((staying, overwritten), _WINNERS.items()):
        merging = f"QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY {order}) = 1" if key else ""
        query = f"FROM (({held}) UNION ALL ({incoming})) {merging}"
        if not sql.sql(
            f"FROM counts WHERE n > 0 EXCEPT SELECT _entry, count(*) FROM ({query}) GROUP BY ALL"
        ).fetchall():
            possible.append((policy, query))
    return possible
