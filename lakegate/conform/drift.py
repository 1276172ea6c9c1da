"""How a delivery's columns differ from its contract's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher

from lakegate.contracts.names import fold


@dataclass(frozen=True)
class Drift:
    added: Mapping[str, str] = field(default_factory=dict)
    """Each column's type."""
    missing: Mapping[str, str] = field(default_factory=dict)
    retyped: Mapping[str, tuple[str, str, str]] = field(default_factory=dict)
    """Each column's old type, its new type, and what made it necessary."""
    files: tuple[str, ...] = ()
    headers: Mapping[str, str] = field(default_factory=dict)
    """Of the added columns whose names do not show all of their headers' signs."""
    exposed: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """For masked columns, the new ones that may hold their values."""

    def __bool__(self) -> bool:
        return bool(self.added or self.missing or self.retyped)

    @property
    def renamed(self) -> dict[str, str]:
        """For missing columns, the added column that each has probably become."""
        same_type = 0.6 if len(self.added) == len(self.missing) == 1 else 0.15
        scores = {
            (old, new): SequenceMatcher(None, old, new).ratio() + same_type * (new_type == old_type)
            for old, old_type in list(self.missing.items())[:100]
            for new, new_type in list(self.added.items())[:100]
            if fold(self.headers.get(new, new)) != old  # `A-` is not `A+` renamed
        }
        pairs: dict[str, str] = {}
        # The closest pair goes first, or `security` would take `sector` from `gics_sector`.
        for (old, new), score in sorted(scores.items(), key=lambda scored: -scored[1]):
            if score >= 0.6 and old not in pairs and new not in pairs.values():
                pairs[old] = new
        return pairs

    @property
    def changes(self) -> list[dict[str, str]]:
        """Each changed column. A new one's `note` is the missing column that it probably is."""
        was = {new: old for old, new in self.renamed.items()}
        rows = [(name, "new", kind, was.get(name, "")) for name, kind in self.added.items()]
        missing = dict.fromkeys(self.exposed, "string") | dict(self.missing)  # a dropped column is never missed
        rows += [(name, "missing", kind, "") for name, kind in missing.items()]
        rows += [(name, "retyped", new, cause) for name, (_, new, cause) in self.retyped.items()]
        return [dict(zip(("column", "change", "type", "note"), row, strict=True)) for row in rows]

    @property
    def lines(self) -> list[str]:
        renamed = self.renamed
        headed = {name: f", headed {header!r}" for name, header in self.headers.items()}
        rows = [(f"+ {name} ({kind})", f"new column{headed.get(name, '')}") for name, kind in self.added.items()]
        rows += [
            (f"- {name}", f"missing; likely renamed to {renamed[name]}" if name in renamed else "missing")
            for name in self.missing
        ]
        rows += [(f"~ {name} ({old} -> {new})", cause) for name, (old, new, cause) in self.retyped.items()]
        width = min(40, max((len(change) for change, _ in rows), default=0))
        return [f"{change:<{width}}    {note}" for change, note in rows]
