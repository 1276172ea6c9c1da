"""A table's gates as asset checks. Each has one result for the whole table, whatever its dates.

A result names the state that it judged, and stands for as long as that state does. A failure among the held rows stands
until they are checked again.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import dagster as dg

from ingest_assets.events import evaluation, linked
from ingest_assets.internals import CheckRecord, check_records
from ingest_assets.names import DatasetAssets, digest
from ingest_assets.table_view import TableView
from lakegate.automation.refused_dates import RefusedDate
from lakegate.automation.verdicts import gate_names, on_record
from lakegate.contracts.gate_specs import OF_SILENCE
from lakegate.gates.descriptions import STANDING, describe
from lakegate.gates.results import GateResult, listed
from lakegate.gates.silence import FRESHNESS, implied_freshness, implies_freshness
from lakegate.load.links import review_link

_STATE, _JUDGED = "state", "judged"
_HELD_ROWS, _DRY_RUN = "the held rows", "a dry run"
Results = Mapping[str, GateResult]


def check_specs(assets: DatasetAssets, table: str) -> list[dg.AssetCheckSpec]:
    """A check is blocking if it can refuse a load."""
    if not (contract := assets.contract.tables.get(table)):
        return []
    about = {name: (STANDING.get(name, ""), True) for name in gate_names(assets.dataset, contract)}
    for gate in contract.gates:
        about[gate.title] = describe(gate), gate.severity == "fail" and gate.check not in OF_SILENCE
    if implies_freshness(assets.dataset, table):
        about[FRESHNESS] = "New files came by one of the last two scheduled loads, or since. Only a warning.", False
    return [
        dg.AssetCheckSpec(name, asset=assets.key(table), description=description, blocking=blocking)
        for name, (description, blocking) in about.items()
    ]


def checks_of_silence(assets: DatasetAssets, table: str) -> list[str]:
    """Those on what has not come, which time alone can fail."""
    stated = [gate.title for gate in assets.contract.tables[table].gates if gate.check in OF_SILENCE]
    return stated + [FRESHNESS] * implies_freshness(assets.dataset, table)


class TableChecks:
    def __init__(self, view: TableView) -> None:
        self.view, self.dataset, self.instance = view, view.assets.dataset, view.instance
        self.names = [spec.name for spec in check_specs(view.assets, view.name)]

    def of_dry_run(self, names: Collection[str], results: Results) -> Iterator[dg.AssetCheckEvaluation]:
        for gate in (gate for gate in results.values() if gate.name in names):
            yield evaluation(self.view.key, replace(gate, summary=f"Dry run: {gate.summary}"), {_JUDGED: _DRY_RUN})

    def on_held_rows(self, names: Collection[str]) -> dict[str, GateResult]:
        """What `lakegate check` finds. A gate that only compares a delivery with the table has no answer."""
        from lakegate.proof.check import run_on_held_rows  # definitions load sooner without pyiceberg

        view, results = self.view, {}
        if FRESHNESS in names and implies_freshness(self.dataset, view.name):
            results[FRESHNESS] = implied_freshness(self.dataset, view.name, view.state.ledger)
        if (gates := set(names) - results.keys()) and view.state.table:
            found = run_on_held_rows(view.workspace, self.dataset, {view.name: gates})
            results |= {gate.name: gate for gate in found.get(view.name, ())}
        return results

    def in_need_of_rows(self, names: Collection[str], loaded: Results) -> list[str]:
        """The checks that neither this load, nor an earlier result, nor the ledger can answer."""
        return [
            name
            for name in names
            if name in checks_of_silence(self.view.assets, self.view.name)
            or self.outdated_failures([name])
            or not (name in loaded or self._is_current(name) or name in self._refusing or name in self._on_record)
        ]

    def outdated_failures(self, names: Collection[str]) -> list[str]:
        """The checks that the held rows failed, where those or the gate have changed since."""
        return [name for name in names if not self._is_current(name) and self._failed_on_held_rows(name)]

    def results(self, names: Collection[str], loaded: Results, held: Results) -> Iterator[dg.AssetCheckEvaluation]:
        """Given those of a load that was just committed, and those that the held rows have just been given."""
        for name in names:
            key, state = self.view.key, {_STATE: self._state(name)}
            if name in held:
                yield evaluation(key, held[name], state | {_JUDGED: _HELD_ROWS} | self._link(held[name]))
            elif name in self._refusing and not self._is_current(name):
                link = linked(review_link(self.view.workspace, "files", self._refusing[name][0].refusals[0].id))
                yield evaluation(key, _refusal(name, self._refusing[name]), state | {_JUDGED: "waiting files"} | link)
            elif (last := self._last(name)) and (self._is_current(name) or self._failed_on_held_rows(name)):
                metadata: dict[str, Any] = {**last.metadata, **state}
                yield dg.AssetCheckEvaluation(key, name, last.passed, metadata, None, last.severity, last.description)
            elif gate := loaded.get(name) or self._on_record.get(name):
                yield evaluation(key, gate, state | {_JUDGED: "the last load"} | self._link(gate))
            elif not self.view.state.files:
                yield evaluation(key, GateResult(name, True, "The table has no rows to check."), state)

    def not_shown(self) -> list[str]:
        """The checks that Dagster shows without a result, or with one of an earlier state or materialization."""
        latest = self.instance.get_latest_materialization_event(self.view.key)

        def is_shown(name: str) -> bool:
            if not (records := self._records[name]):
                return not (latest or name in self._refusing)
            is_later = not latest or records[0].run_id == latest.run_id or records[0].timestamp > latest.timestamp
            return is_later and records[0].evaluation is self._last(name) and self._is_current(name)

        return [name for name in self.names if not is_shown(name)]

    def _link(self, gate: GateResult) -> dict[str, Any]:
        """For a failed check: to the inbox, which shows what has not come, or else to the table."""
        view = self.view
        screen = () if gate.name in checks_of_silence(view.assets, view.name) else ("tables", view.state.identifier)
        return {} if gate.passed else linked(review_link(view.workspace, *screen))

    def _state(self, name: str) -> str:
        table, load = self.dataset.contract.tables[self.view.name], self.view.state.last_load()
        gate = next((gate.model_dump_json() for gate in table.gates if gate.title == name), None)
        return digest((load and load.load_id, gate, [(one.day, one.at) for one in self._refusing.get(name, ())]))

    def _is_current(self, name: str) -> bool:
        return _value(self._last(name), _STATE) == self._state(name)

    def _failed_on_held_rows(self, name: str) -> bool:
        last = self._last(name)
        return bool(last and not last.passed and _value(last, _JUDGED) == _HELD_ROWS and self.view.state.files)

    def _last(self, name: str) -> dg.AssetCheckEvaluation | None:
        results = (record.evaluation for record in self._records[name])
        return next((result for result in results if result and _value(result, _JUDGED) != _DRY_RUN), None)

    @cached_property
    def _records(self) -> dict[str, list[CheckRecord]]:
        return {name: check_records(self.instance, dg.AssetCheckKey(self.view.key, name)) for name in self.names}

    @cached_property
    def _refusing(self) -> dict[str, list[RefusedDate]]:
        """The waiting dates that each gate has refused."""
        refused = [one for _, one in sorted(self.view.waiting.items(), key=lambda pair: str(pair[0]))]
        names = {gate.name for one in refused for gate in one.failed}
        return {name: [one for one in refused if any(gate.name == name for gate in one.failed)] for name in names}

    @cached_property
    def _on_record(self) -> Results:
        return on_record(self.dataset, self.view.name, self.view.state)


def _refusal(name: str, refused: Sequence[RefusedDate]) -> GateResult:
    gate = next(gate for gate in refused[0].failed if gate.name == name)
    days = listed([str(one.day) for one in refused if one.day])
    return replace(gate, summary=f"Refused: {', '.join(days)}. {gate.summary}") if days else gate


def _value(result: dg.AssetCheckEvaluation | None, label: str) -> object:
    return result.metadata[label].value if result and label in result.metadata else None
