"""The view of each kind of result. Its module, and rich, are imported only when such a result is shown."""

from pkgutil import resolve_name
from typing import Any

from lakegate.load.views import Displayed, view

_VIEWS = {
    "Plan": "load:plan_view",
    "LoadReport": "load:report_view",
    "IndexReport": "load:index_view",
    "Profile": "onboarding:profile_view",
    "TableProfile": "onboarding:table_view",
    "Tables": "proof:tables_view",
    "History": "proof:history_view",
    "VerifyReport": "proof:verification_view",
    "CheckReport": "proof:check_view",
    "Diff": "proof:diff_view",
    "Waiting": "waiting:waiting_view",
    "Effects": "waiting:effects_view",
    "Decision": "waiting:decision_view",
    "Feedback": "waiting:feedback_view",
    "Rollback": "upkeep:rollback_view",
    "Tags": "upkeep:tags_view",
    "Export": "export:export_view",
    "Drop": "upkeep:drop_view",
    "Rebuild": "upkeep:rebuild_view",
}


@view.register
def _registered_view(result: Displayed) -> Any:
    from rich.console import Group

    parts_of = resolve_name(f"lakegate.display.{_VIEWS[type(result).__name__]}")
    return Group(*parts_of(result))
