"""The tools that show what was written to a table, and undo it. Their docstrings are what the assistant sees."""

from dataclasses import dataclass

from lakegate.assistant.answers import Answer
from lakegate.assistant.queries import MOST_ROWS
from lakegate.assistant.targets import Target, existing_target
from lakegate.errors import UsageError
from lakegate.lake.workspace import Workspace
from lakegate.load.views import to_plain
from lakegate.proof.history import history
from lakegate.proof.query import rejects_of
from lakegate.upkeep.rollback import Rollback, rollback

_LONGEST_TEXT = 500


@dataclass(frozen=True)
class RecordTools:
    workspace: Workspace
    home: str

    def history(self, table_name: str = "", limit: int = 20) -> Answer:
        """The loads and rollbacks of a table, or of all tables, newest first, each with its id and row counts."""
        name = existing_target(self.workspace, self.home, table_name).identifier if table_name else None
        return {"events": to_plain(history(self.workspace, name, max(1, min(limit, MOST_ROWS))))}

    def rejected_rows(self, table_name: str, limit: int = 20) -> Answer:
        """The rows of a table's files that could not be loaded, each with its file, line, reason and raw text."""
        found = rejects_of(self.workspace.catalog, [existing_target(self.workspace, self.home, table_name).identifier])
        rows = found.select(["file", "line", "reason", "raw"])[: max(0, min(limit, MOST_ROWS))].to_pylist()
        return {"count": len(found), "rows": [row | {"raw": (row["raw"] or "")[:_LONGEST_TEXT]} for row in rows]}

    def rollback(self, table_name: str, user_confirmed: bool = False, load_id: str = "") -> Answer:
        """Undo a table's last write. Without user_confirmed it changes nothing and shows what would be undone. Set
        user_confirmed only after the user has seen that and agreed, and pass the load_id that was shown, so that a
        repeated call cannot undo a second write."""
        target = existing_target(self.workspace, self.home, table_name)
        done = undo_last_write(self.workspace, target, self.home, user_confirmed, load_id)
        answer = {"rolled_back": done.done, "load_id": _undone_load(done, target), "tables": to_plain(done.tables)}
        following = "Show this to the user. If they agree, call again with user_confirmed=true and this load_id."
        return answer | {"contract_changes": done.contract_changes} | ({} if done.done else {"next": following})


def undo_last_write(workspace: Workspace, target: Target, home: str, confirmed: bool, load_id: str) -> Rollback:
    def confirm(plan: Rollback) -> bool:
        if (last := _undone_load(plan, target)) is None:
            raise UsageError(f"The last load of {plan.namespace} did not write to {target.name}. Undo that one first.")
        if load_id not in ("", last):
            raise UsageError(f"The last write to {target.identifier} is {last}, not {load_id}. Nothing was undone.")
        return confirmed

    # The tables made in conversation have nothing to do with one another. Other datasets are undone as a whole.
    only = target.name if target.dataset.name == home else None
    return rollback(workspace, target.dataset.namespace, confirm=confirm, only=only)


def _undone_load(plan: Rollback, target: Target) -> str | None:
    return next((load for table in plan.tables if table.name == target.name for load in table.undoes), None)
