"""The constraints on one column that Table Schema and ODCS spell alike, as gates."""

import re
from collections.abc import Iterator
from typing import Any

from lakegate.contracts.names import quoted, sql_string
from lakegate.onboarding.importing.foreign import Foreign, Imported

Gate = dict[str, Any]


class Constraints(Foreign):
    minimum: Any = None
    maximum: Any = None
    exclusiveMinimum: Any = None
    exclusiveMaximum: Any = None
    minLength: int | None = None
    maxLength: int | None = None
    pattern: str | None = None
    enum: list[Any] | None = None
    unique: bool = False

    def gates(self, column: str, place: str, found: Imported) -> Iterator[Gate]:
        found.left_out += self.unknown(place)
        if self.minimum is not None or self.maximum is not None:
            yield {"check": "range", "column": column, "min": self.minimum, "max": self.maximum}
        if self.enum:
            yield {"check": "allowed", "column": column, "values": [one for one in self.enum if one is not None]}
        if self.unique:
            yield {"check": "unique", "columns": [column]}
        if self.pattern and _compiles(self.pattern):
            yield {"check": "pattern", "column": column, "pattern": self.pattern}
        elif self.pattern:
            found.left_out.append(f"{place}: the pattern {self.pattern}, which is in another dialect.")
        name = quoted(column)
        faults = {
            "above": (f"{name} <=", self.exclusiveMinimum),
            "below": (f"{name} >=", self.exclusiveMaximum),
            "long_enough": (f"length({name}::VARCHAR) <", self.minLength),
            "short_enough": (f"length({name}::VARCHAR) >", self.maxLength),
        }
        for title, (test, bound) in faults.items():
            if bound is not None and not isinstance(bound, bool):
                literal = bound if isinstance(bound, int | float) else sql_string(str(bound))
                yield {"check": "sql", "name": f"{column}_{title}", "query": f"FROM incoming WHERE {test} {literal}"}


def _compiles(pattern: str) -> bool:
    try:
        return bool(re.compile(pattern))
    except re.error:
        return False


def named_apart(gates: list[Gate]) -> list[Gate]:
    """Two gates of one kind on one column need two names."""
    seen: dict[tuple[str, ...], int] = {}
    for gate in gates:
        title = (gate["name"],) if "name" in gate else (gate["check"], *gate.get("columns", [gate.get("column", "")]))
        seen[title] = seen.get(title, 0) + 1
        if seen[title] > 1:
            gate["name"] = "_".join((*title, str(seen[title])))
    return gates
