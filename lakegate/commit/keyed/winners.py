"""The one query that says which row of a key wins, and which versions the key has had.

It reads a relation of events. Besides the key, an event has these columns:

    _set, _part, _offset     where its row lies; of two copies of one row, that of the lower set counts
    _line                    its line in its file, with its item
    _rank, _turn             its file's place by time, and its place in the order of being loaded
    _yields                  its file was loaded under `skip`
    _in_order                its `latest_by`, in a form that sorts rightly
    _deletes, _hash          whether it deletes its key, and a hash of its values
    _step, _from             its delivery's place by time, and the time from which it holds
    _whole                   its delivery is the whole table
    _epoch                   the step of the last whole delivery up to its own
    _ends, _ends_at          the step and the time of the next whole delivery of its scope
    _rejected                it has no row, and only says that a whole delivery still has the key
    _corrections             how many later versions its delivery has
"""

from typing import NamedTuple

from lakegate.readers.chunks import LINE_MASK

NEWEST_FIRST = (
    f"_rejected, _corrections, _in_order DESC NULLS LAST, _rank DESC, _line & {LINE_MASK} DESC, _line DESC, "
    "_set, _part, _offset"
)
BEGINS_OR_ENDS = "_change IN ('added', 'changed', 'removed')"


class Rules(NamedTuple):
    """What the events have among them. The query leaves out the steps that they have no use for."""

    keys: str
    skips: bool
    moment: str = ""
    """What puts a key's versions in order. Without it there are no versions, only a winner."""
    whole: bool = False


def first_come(rows: str, keys: str, turn: str) -> str:
    """The winners among rows that all came under `skip`, each with a `turn` of its own, as in an index."""
    alike = ", ".join(f"0 AS {name}" for name in ("_set", "_part", "_offset", "_line", "_rank", "_in_order", "_epoch"))
    facts = "true AS _yields, false AS _deletes, false AS _rejected, 0 AS _corrections"
    events = f"(SELECT {keys}, {turn}, {turn} AS _turn, {alike}, {facts} FROM {rows})"
    return f"SELECT {keys}, {turn} FROM ({outcome(events, Rules(keys, skips=True))})"


def is_renewed(last_step: int) -> str:
    """An aggregate over a key's plain events in whole deliveries: the last one adds it, or changes its only row."""
    return f"""max(_step) = {last_step} AND (
        count(*) = 1 OR (count(*) = 2 AND min(_step) = {last_step - 1} AND min(_hash) != max(_hash))
    )"""


def outcome_of_renewed(events: str) -> str:
    """What `outcome` gives for such keys, without its five sorts. `_first_step` is the step of a key's first event."""
    change = "if(_step = _first_step, 'added', 'changed')"
    return f"SELECT *, {change} AS _change, _ends_at AS _to, _ends IS NULL AS _wins FROM {events}"


def outcome(events: str, rules: Rules) -> str:
    """Each event that counts, with `_wins` if the table is to hold its row.

    With a `moment` it also has the `_change` that it makes, and the time `_to` at which the next change ends it.
    """
    keys, moment = rules.keys, rules.moment
    query = f"FROM {events}"
    if rules.skips:
        first = f"PARTITION BY {keys}, _epoch, _corrections ORDER BY _rejected, _turn, _line & {LINE_MASK}, _line, _set"
        query = f"FROM ({query}) QUALIFY NOT _yields OR row_number() OVER ({first}) = 1"
    at_once = f"{keys}, {moment}" if moment else keys
    query = f"FROM ({query}) QUALIFY row_number() OVER (PARTITION BY {at_once} ORDER BY {NEWEST_FIRST}) = 1"
    if not moment:
        return f"SELECT *, NOT _deletes AS _wins FROM ({query})"

    in_time = f"(PARTITION BY {keys} ORDER BY {moment})"
    if rules.whole:  # a whole delivery deletes the keys that it lacks
        query = f"""
            WITH given AS MATERIALIZED ({query})
            FROM given UNION ALL BY NAME
            SELECT {keys}, _ends AS _step, _ends_at AS _from, true AS _deletes, false AS _rejected, 0 AS _corrections
            FROM (FROM given QUALIFY _ends IS NOT NULL AND coalesce(lead(_step) OVER {in_time} > _ends, true))
        """
    # A rejected key keeps its row. If it has none, it takes that of the version which its delivery corrects.
    return f"""
        WITH held AS (
            SELECT *, coalesce(NOT lag(if(_rejected, NULL, _deletes) IGNORE NULLS) OVER {in_time}, false) AS _was_held,
                _rejected OR (_corrections > 0 AND _was_held) AS _spares
            FROM ({query})
        ), changes AS (
            SELECT *, CASE
                WHEN _spares THEN if(_was_held, 'spared', 'none')
                WHEN _deletes THEN if(_was_held, 'removed', 'none')
                WHEN NOT _was_held THEN 'added'
                WHEN _hash = lag(if(_spares, NULL, _hash) IGNORE NULLS) OVER {in_time} THEN 'unchanged'
                ELSE 'changed'
            END AS _change, {BEGINS_OR_ENDS} OR (_change = 'unchanged' AND NOT _whole) AS _replaces
            FROM held
        )
        SELECT *, lead(if({BEGINS_OR_ENDS}, _from, NULL) IGNORE NULLS) OVER {in_time} AS _to,
            _replaces AND NOT _deletes AND lead(nullif(_replaces, false) IGNORE NULLS) OVER {in_time} IS NULL AS _wins
        FROM changes
    """
