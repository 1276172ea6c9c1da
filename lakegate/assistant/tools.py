"""What an assistant can do. It sees each tool's name, arguments and docstring."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from lakegate.assistant.access import Access
from lakegate.assistant.answers import Answer, drift_answer, gates_of, load_answer, profile_answer
from lakegate.assistant.queries import MOST_ROWS, QueryLimits, limited_query
from lakegate.assistant.targets import Target, existing_target, find_target, home_dataset, with_columns
from lakegate.automation.decisions import accept, decline, find_refusal, waiting
from lakegate.commit.entries import Counts
from lakegate.commit.ledger import Ledger
from lakegate.errors import UsageError
from lakegate.lake.workspace import Workspace
from lakegate.load.report import LoadReport
from lakegate.load.request import LoadRequest
from lakegate.load.run import run_load
from lakegate.load.views import to_plain
from lakegate.onboarding.choices import Choices, name_from, with_settings
from lakegate.onboarding.documents import write_recipe
from lakegate.onboarding.inspection.source import inspect_source
from lakegate.proof.history import history
from lakegate.proof.inventory import TableListing, list_tables
from lakegate.proof.query import INGEST_PREFIX, ingest_names, rejects_of
from lakegate.upkeep.rollback import Rollback, rollback

_LONGEST_TEXT = 500
_FIRST_FAULTS = 10
_STRICT = {"on_drift": "fail", "on_duplicate": "fail", "on_changed_file": "fail"}


@dataclass(frozen=True)
class Tools:
    workspace: Workspace
    access: Access
    home: str
    """The dataset for new tables."""
    limits: QueryLimits = field(default_factory=QueryLimits)

    def read_tabular(self, path_or_url: str, sample_rows: int = 20) -> Answer:
        """Look at a file or download without loading it: columns, types, first rows, anomalies, a suggested table
        name and business key, and the known tables that it matches. Of a large file it reads the first 10,000 rows."""
        request = self.access.request(path_or_url)
        profile = inspect_source(self.workspace, request, first_rows=max(0, min(sample_rows, MOST_ROWS)))
        return profile_answer(profile, self.workspace.datasets.all())

    def list_tables(self) -> Answer:
        """List the lake's tables, each with its row count and its name in SQL."""
        return {"tables": [self._listed(table) for table in list_tables(self.workspace.catalog)]}

    def describe_table(self, table_name: str) -> Answer:
        """A table's columns, types, descriptions, business key, row count and first rows."""
        target = existing_target(self.workspace, self.home, table_name)
        found = list_tables(self.workspace.catalog, target.identifier)[0]
        stated = target.contract.columns
        columns = [
            {"name": name, "type": kind, "description": stated[name].description if name in stated else None}
            for name, kind in found.columns.items()
        ]
        quoted = ".".join(f'"{part}"' for part in target.identifier.split("."))
        return self._listed(found) | {
            "description": target.contract.description,
            "business_key": ",".join(target.contract.key),
            "columns": columns,
            "first_rows": self.execute_sql(f"SELECT * FROM {quoted} LIMIT 5")["rows"],
        }

    def check_ingestion_drift(self, source_path: str, table_name: str, business_key: str) -> Answer:
        """Compare a file with a table, writing nothing: columns added, missing or retyped, rows that share the
        business key (comma-separated) within the file or with the table, and a recommendation."""
        target = existing_target(self.workspace, self.home, table_name)
        report = self._load(source_path, target, business_key, dry_run=True, **_STRICT)
        gates = gates_of(report, target.identifier)
        if gates["schema_drift"].blocks and "row_count" not in gates:  # a refused retype stops the other gates
            evolved = self._load(source_path, target, business_key, dry_run=True, **_STRICT | {"on_drift": "evolve"})
            gates = gates_of(evolved, target.identifier) | gates
        return drift_answer(report, target.identifier, gates)

    def write_ingested_table(
        self,
        source_path: str,
        table_name: str,
        business_key: str,
        mode: Literal["create", "append"] = "create",
        user_confirmed: bool = False,
        dedup_strategy: Literal["skip", "replace"] | None = None,
    ) -> Answer:
        """Load a file. `create` makes a table, and fails if it exists or if rows share the business key, unless
        user_confirmed. `append` without user_confirmed writes nothing and reports the drift. Set user_confirmed only
        after the user has seen that report and agreed: new columns are then added, and rows that share the key are
        left out (`skip`, the default) or take the place of the earlier ones (`replace`). If the user changes their
        mind, append the same file again with the other strategy."""
        strategy = dedup_strategy or "skip"
        if mode == "create":
            return self._create(source_path, table_name, business_key, strategy if user_confirmed else "fail")
        if not user_confirmed:
            answer = self.check_ingestion_drift(source_path, table_name, business_key)
            return answer | {"next": "Show this to the user. If they agree, call again with user_confirmed=true."}
        target = existing_target(self.workspace, self.home, table_name)
        policies = {"on_drift": "evolve", "on_duplicate": strategy, "on_changed_file": "append"}
        report = self._load(source_path, target, business_key, **policies)
        if dedup_strategy == "skip" and (loads := self._replacing_loads(target, report)):
            for load_id in loads:  # only a rollback can bring back the rows that `replace` removed
                self._undo_last_write(target, True, load_id)
            report = self._load(source_path, target, business_key, **policies)
        return load_answer(report, target.identifier)

    def save_ingestion_skill(
        self, skill_name: str, table_name: str, business_key: str, columns_json: str, description: str
    ) -> Answer:
        """Save a SKILL.md recipe for a table's later files. columns_json is a list of objects with name, type,
        description, and header (the file's name for a renamed column). Before the table is created, they set its
        columns' names and types; afterwards, only descriptions are added."""
        target = find_target(self.workspace, self.home, table_name)
        table, notes = with_columns(target, LoadRequest.of(key=business_key).new.key, columns_json)
        table = table.model_copy(update={"description": table.description or description or None})
        skill_name = name_from(skill_name)
        contract = target.dataset.contract
        dataset = target.dataset.save(with_settings(contract, {"tables": contract.tables | {target.name: table}}))
        path, status = write_recipe(self.workspace.folder, skill_name, dataset, [target.name], description)
        return {"skill": str(path), "status": status, "contract": str(dataset.path), "notes": notes}

    def execute_sql(self, sql: str) -> Answer:
        """Run one DuckDB SELECT over the lake's tables; it reaches no file and changes nothing. A table made here is
        ingest_<table_name>, and any table is tenant.dataset.table. At most 200 rows come back, and a query that takes
        too long or too much memory is stopped."""
        own = home_dataset(self.workspace, self.home)
        aliases = {INGEST_PREFIX + name: own.identifier(name) for name in own.contract.tables}
        return limited_query(self.workspace.folder, sql, aliases, self.limits)

    def history(self, table_name: str = "", limit: int = 20) -> Answer:
        """The loads and rollbacks of a table, or of all tables, newest first, each with its id and row counts."""
        name = existing_target(self.workspace, self.home, table_name).identifier if table_name else None
        return {"events": to_plain(history(self.workspace, name, max(1, min(limit, MOST_ROWS))))}

    def rejected_rows(self, table_name: str, limit: int = 20) -> Answer:
        """The rows of a table's files that could not be loaded, each with its file, line, reason and raw text."""
        found = rejects_of(self.workspace.catalog, [existing_target(self.workspace, self.home, table_name).identifier])
        rows = found.select(["file", "line", "reason", "raw"])[: max(0, min(limit, MOST_ROWS))].to_pylist()
        return {"count": len(found), "rows": [row | {"raw": (row["raw"] or "")[:_LONGEST_TEXT]} for row in rows]}

    def waiting_files(self, limit: int = 20) -> Answer:
        """The files that a load has refused, each with its id, reason, first faults and the policy that accepts it."""
        found = waiting(self.workspace)
        shown = (replace(one, faults=one.faults[:_FIRST_FAULTS]) for one in found[: max(0, min(limit, MOST_ROWS))])
        return {"count": len(found), "files": to_plain(list(shown))}

    def settle_waiting_file(
        self, id: str, decision: Literal["accept", "decline"], user_confirmed: bool = False, note: str = ""
    ) -> Answer:
        """Accept a waiting file under the policy that its refusal names, or decline it until it changes. Without
        user_confirmed it changes nothing, and for `accept` shows the rows that would be added, changed and removed.
        Set user_confirmed only after the user has seen that and agreed."""
        if decision == "decline" and not user_confirmed:
            answer: Answer = {"file": find_refusal(self.workspace, id).file}
        elif decision == "decline":
            answer = to_plain(decline(self.workspace, id, note))
        else:
            answer = to_plain(accept(self.workspace, id, None, not user_confirmed, note=note))
        following = {"next": "Show this to the user. If they agree, call again with user_confirmed=true."}
        shown = {name: answer[name] for name in ("success", "file", "policies", "effects") if name in answer}
        errors = answer["report"]["errors"] if "report" in answer else []
        return shown | {"errors": errors} | ({} if user_confirmed else following)

    def rollback(self, table_name: str, user_confirmed: bool = False, load_id: str = "") -> Answer:
        """Undo a table's last write. Without user_confirmed it changes nothing and shows what would be undone. Set
        user_confirmed only after the user has seen that and agreed, and pass the load_id that was shown, so that a
        repeated call cannot undo a second write."""
        target = existing_target(self.workspace, self.home, table_name)
        done = self._undo_last_write(target, user_confirmed, load_id)
        answer = {"rolled_back": done.done, "load_id": _undone_load(done, target), "tables": to_plain(done.tables)}
        following = "Show this to the user. If they agree, call again with user_confirmed=true and this load_id."
        return answer | {"contract_changes": done.contract_changes} | ({} if done.done else {"next": following})

    def _undo_last_write(self, target: Target, confirmed: bool, load_id: str) -> Rollback:
        def confirm(plan: Rollback) -> bool:
            if (last := _undone_load(plan, target)) is None:
                problem = f"The last load of {plan.namespace} did not write to {target.name}."
                raise UsageError(f"{problem} Undo that one first.")
            if load_id not in ("", last):
                raise UsageError(f"The last write to {target.identifier} is {last}, not {load_id}. Nothing was undone.")
            return confirmed

        # The tables made in conversation have nothing to do with one another. Other datasets are undone as a whole.
        only = target.name if target.dataset.name == self.home else None
        return rollback(self.workspace, target.dataset.namespace, confirm=confirm, only=only)

    def _ledger(self, target: Target) -> Ledger:
        return Ledger.of(self.workspace.store, self.workspace.catalog.table(target.identifier))

    def _replacing_loads(self, target: Target, report: LoadReport) -> list[str]:
        """The loads to undo, newest first, if the last one that changed rows read just these files with `replace`."""
        ledger, loads = self._ledger(target), []
        for _, commit in ledger.standing():
            loads.append(commit.load_id)
            if commit.kind != "load" or commit.counts != Counts():
                break
        written = {(entry.unit.sha256, entry.on_duplicate) for entry in ledger.held if [entry.load_id] == loads[-1:]}
        given = {(file.sha256, "replace") for table in report.tables for file in table.files}
        return loads if report.success and given and written == given and target.dataset.name == self.home else []

    def _create(self, source_path: str, table_name: str, business_key: str, on_duplicate: str) -> Answer:
        target = find_target(self.workspace, self.home, table_name, creating=True)
        contract = target.dataset.contract
        if target.exists:
            if not (ledger := self._ledger(target)).commit or any(ledger.standing()):
                raise UsageError(f'{target.identifier} exists. Use mode="append", or another table_name.')
            # Its first write was undone, perhaps because the key was wrong.
            rekeyed = Choices(target.contract, target.name, ()).with_key(business_key).contract()
            contract = with_settings(contract, {"tables": contract.tables | {target.name: rekeyed}})
        # Saved first, or the load would take this file for the source of the whole dataset.
        saved = target.dataset.save(contract)
        try:
            report = self._load(source_path, target, business_key, on_drift="evolve", on_duplicate=on_duplicate)
        finally:
            if target.dataset.text is None and saved.path.read_text("utf-8") == saved.text:
                saved.path.unlink()
        return load_answer(report, target.identifier) | {"sql_name": self._sql_name(target.identifier)}

    def _load(self, source_path: str, target: Target, business_key: str, **options: Any) -> LoadReport:
        request = self.access.request(source_path, table=target.name, key=business_key, mode="append", **options)
        return run_load(self.workspace, replace(request, dataset=target.dataset.name))

    def _listed(self, table: TableListing) -> Answer:
        facts = {"table": table.identifier, "rows": table.rows, "files": table.files, "loaded_at": table.loaded_at}
        return facts | {"sql_name": self._sql_name(table.identifier)}

    def _sql_name(self, identifier: str) -> str:
        """A name that means this table here and in `lakegate sql`."""
        short = INGEST_PREFIX + identifier.rpartition(".")[2]
        at_home = identifier.rpartition(".")[0] == home_dataset(self.workspace, self.home).namespace
        unambiguous = at_home and ingest_names(self.workspace.catalog.identifiers()).get(short) == identifier
        return short if unambiguous else identifier


def _undone_load(plan: Rollback, target: Target) -> str | None:
    return next((load for table in plan.tables if table.name == target.name for load in table.undoes), None)
