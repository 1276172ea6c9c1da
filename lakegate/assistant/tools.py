"""The seven tools. Their names, arguments and docstrings are what the assistant sees."""

import json
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import islice
from typing import Any, Literal

from lakegate.assistant.access import Access
from lakegate.assistant.answers import drift_answer, gates_of, load_answer
from lakegate.assistant.targets import SQL_PREFIX, Target, find_target, home_dataset, with_columns
from lakegate.display.rows import json_rows
from lakegate.errors import UsageError
from lakegate.lake.workspace import Workspace
from lakegate.load.report import LoadReport
from lakegate.load.request import LoadRequest
from lakegate.load.run import run_load
from lakegate.onboarding.choices import name_from, with_settings
from lakegate.onboarding.documents import write_recipe
from lakegate.onboarding.inspection.source import inspect_source
from lakegate.onboarding.recognition import matching_tables
from lakegate.proof.inventory import TableListing, list_tables
from lakegate.proof.query import run_query

Answer = dict[str, Any]
MOST_ROWS = 200
_MOST_CHARACTERS = 100_000
_STRICT = {"on_drift": "fail", "on_duplicate": "fail", "on_changed_file": "fail"}


@dataclass(frozen=True)
class Tools:
    workspace: Workspace
    access: Access
    home: str
    """The dataset for new tables."""

    def read_tabular(self, path_or_url: str, sample_rows: int = 20) -> Answer:
        """Look at a file or download without loading it: columns, types, first rows, anomalies, a suggested table
        name and business key, and the known tables that it matches. Of a large file it reads the first 10,000 rows."""
        request = LoadRequest.of(source=self.access.source(path_or_url))
        profile = inspect_source(self.workspace, request, first_rows=max(0, min(sample_rows, MOST_ROWS)))
        datasets, tables = self.workspace.datasets.all(), []
        for table in profile.tables:
            found: Answer = table.to_dict() | {"files": table.files[:20], "suggested_table_name": table.name}
            for column in found["columns"]:
                del column["commonest"]
            found["suggested_business_key"] = ",".join(table.key)
            found["matches"] = [
                {"table": m.identifier, "business_key": ",".join(m.dataset.contract.tables[m.table].key)}
                for m in matching_tables(datasets, table.contract.columns)
            ]
            tables.append(found)
        return {"source": profile.source, "tables": tables, "passed_over": profile.passed_over[:20]}

    def list_tables(self) -> Answer:
        """List the lake's tables, each with its row count and its name in SQL."""
        return {"tables": [self._listed(table) for table in list_tables(self.workspace.catalog)]}

    def describe_table(self, table_name: str) -> Answer:
        """A table's columns, types, descriptions, business key, row count and first rows."""
        target = self._existing(table_name)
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
        target = self._existing(table_name)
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
        dedup_strategy: Literal["skip", "replace"] = "skip",
    ) -> Answer:
        """Load a file. `create` makes a table, and fails if it exists or if rows share the business key, unless
        user_confirmed. `append` without user_confirmed writes nothing and reports the drift. Set user_confirmed only
        after the user has seen that report and agreed: new columns are then added, and rows that share the key are
        left out (`skip`) or take the place of the earlier ones (`replace`)."""
        if mode == "create":
            return self._create(source_path, table_name, business_key, dedup_strategy if user_confirmed else "fail")
        if not user_confirmed:
            answer = self.check_ingestion_drift(source_path, table_name, business_key)
            return answer | {"next": "Show this to the user. If they agree, call again with user_confirmed=true."}
        target = self._existing(table_name)
        policies = {"on_drift": "evolve", "on_duplicate": dedup_strategy, "on_changed_file": "append"}
        return load_answer(self._load(source_path, target, business_key, **policies), target.identifier)

    def save_ingestion_skill(
        self, skill_name: str, table_name: str, business_key: str, columns_json: str, description: str
    ) -> Answer:
        """Save a SKILL.md recipe for a table's later files. columns_json is a list of objects with name, type,
        description, and header (the file's name for a renamed column). Before the table is created, they set its
        columns' names and types; afterwards, only descriptions are added."""
        target = find_target(self.workspace, self.home, table_name)
        table, notes = with_columns(target, LoadRequest.of(key=business_key).key, columns_json)
        table = table.model_copy(update={"description": table.description or description or None})
        skill_name = name_from(skill_name)
        contract = target.dataset.contract
        dataset = target.dataset.save(with_settings(contract, {"tables": contract.tables | {target.name: table}}))
        path, status = write_recipe(self.workspace.folder, skill_name, dataset, [target.name], description)
        return {"skill": str(path), "status": status, "contract": str(dataset.path), "notes": notes}

    def execute_sql(self, sql: str) -> Answer:
        """Run one DuckDB SELECT over the lake's tables; it reaches no file and changes nothing. A table made here is
        ingest_<table_name>, and any table is tenant.dataset.table. At most 200 rows come back."""
        own = home_dataset(self.workspace, self.home)
        aliases = {SQL_PREFIX + name: own.identifier(name) for name in own.contract.tables}
        with run_query(self.workspace.catalog, sql, read_only=True, aliases=aliases) as reader:
            batches = (batch[: MOST_ROWS + 1] for batch in reader)
            found = list(islice((row for batch in batches for row in json_rows(batch)), MOST_ROWS + 1))
        rows, room = [], _MOST_CHARACTERS
        for row in found[:MOST_ROWS]:
            if (room := room - len(row)) < 0:
                break
            rows.append(json.loads(row, parse_float=_exact))
        return {"columns": reader.schema.names, "rows": rows, "truncated": len(rows) < len(found)}

    def _existing(self, table_name: str) -> Target:
        target = find_target(self.workspace, self.home, table_name)
        if not target.exists:
            known = ", ".join(self.workspace.catalog.identifiers()) or "none yet"
            raise UsageError(f'There is no table {table_name}; mode="create" makes one. Tables: {known}.')
        return target

    def _create(self, source_path: str, table_name: str, business_key: str, on_duplicate: str) -> Answer:
        target = find_target(self.workspace, self.home, table_name, creating=True)
        if target.exists:
            raise UsageError(f'{target.identifier} exists. Use mode="append", or another table_name.')
        # Saved first, or the load would take this file for the source of the whole dataset.
        saved = target.dataset.save(target.dataset.contract)
        try:
            report = self._load(source_path, target, business_key, on_drift="evolve", on_duplicate=on_duplicate)
        finally:
            if target.dataset.text is None and saved.path.read_text("utf-8") == saved.text:
                saved.path.unlink()
        return load_answer(report, target.identifier) | {"sql_name": self._sql_name(target.identifier)}

    def _load(self, source_path: str, target: Target, business_key: str, **options: Any) -> LoadReport:
        source = self.access.source(source_path)
        request = LoadRequest.of(source=source, table=target.name, key=business_key, mode="append", **options)
        return run_load(self.workspace, replace(request, dataset=target.dataset.name))

    def _listed(self, table: TableListing) -> Answer:
        facts = {"table": table.identifier, "rows": table.rows, "files": table.files, "loaded_at": table.loaded_at}
        return facts | {"sql_name": self._sql_name(table.identifier)}

    def _sql_name(self, identifier: str) -> str:
        namespace, _, name = identifier.rpartition(".")
        return SQL_PREFIX + name if namespace == home_dataset(self.workspace, self.home).namespace else identifier


def _exact(digits: str) -> float | str:
    """Text for a decimal that a float would round."""
    return number if Decimal(repr(number := float(digits))) == Decimal(digits) else digits
