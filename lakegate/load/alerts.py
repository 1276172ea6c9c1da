"""Tells the project's webhook of a refusal, a silent feed, a broken contract or doubtful data, once for each."""

import hashlib
import json
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from lakegate.commit.ledger import Ledger
from lakegate.contracts.files import Dataset
from lakegate.contracts.gate_specs import OF_SILENCE
from lakegate.errors import BrokenContract, LakegateError
from lakegate.gates.results import GateResult, counted, listed
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact, remember
from lakegate.lake.settings import expand
from lakegate.lake.workspace import Workspace
from lakegate.load.links import review_link
from lakegate.load.report import CANCELLED, LoadReport
from lakegate.load.waiting import Refusals

_TIMEOUT_SECONDS = 10
_MOST_FILES = 50
Topics = Mapping[str, str | None]
"""What is amiss, each with a text that changes if it is to be told again; or None for what is well again."""


@dataclass(frozen=True)
class Webhook:
    """For one dataset. A webhook that fails is only logged, and is told at the next occasion."""

    workspace: Workspace
    dataset: str
    run_id: str | None = None
    log: logging.Logger = logging.getLogger("lakegate")  # noqa: RUF009

    def tell_of_load(self, dataset: Dataset, report: LoadReport) -> None:
        if not self.workspace.settings.webhook or report.dry_run or CANCELLED in report.errors:
            return
        silent = _silence_gates(dataset, {table.name: table.gates for table in report.tables})
        loaded = [table for table in report.tables if table.status == "loaded"]
        doubts = [f"{t.identifier}: {counted(t.rows_rejected, 'row')} rejected." for t in loaded if t.rows_rejected]
        doubts += [g.summary for t in loaded for g in t.gates if not g.passed and g not in silent.get(t.name, ())]
        if doubts:
            body = {"event": "data_quality_alert", "rows_rejected": sum(table.rows_rejected for table in loaded)}
            doubted = next(t for t in loaded if t.rows_rejected or not all(gate.passed for gate in t.gates))
            body["url"] = review_link(self.workspace, "tables", doubted.identifier)
            self._send(body, f"{self.dataset} was loaded, with a data quality alert.", doubts)
        self._tell_of_refusals(dataset, report)
        if not loaded:
            self.tell_of_silence(dataset, silent)
        is_told = report.waiting or any(gate.blocks for gates in silent.values() for gate in gates)
        self.tell_of_failure([] if is_told or report.exit_code > 1 else report.errors)

    def _tell_of_refusals(self, dataset: Dataset, report: LoadReport) -> None:
        told = self._told()
        new = [one for one in report.waiting if told.get(f"file {one.id}") != _digest(one.behind or "")]
        with suppress(LakegateError), explained():
            waiting = {f"file {one.id}" for one in Refusals(self.workspace, dataset).all()}
            topics: dict[str, str | None] = {
                one: None for one in told if one.startswith("file ") and one not in waiting
            }
            files = [
                {
                    "id": one.id,
                    "file": one.file,
                    "reason": one.headline,
                    "url": review_link(self.workspace, "files", one.id),
                }
                for one in new[:_MOST_FILES]
            ]
            headline = f"A load of {self.dataset} has refused {counted(len(new), 'file')}."
            details = listed([f"{one.file} ({one.id}): {one.reason}" for one in new], _MOST_FILES)
            topics |= {f"file {one.id}": one.behind or "" for one in new}
            body = {"event": "load_failed", "waiting": files} | ({"url": files[0]["url"]} if len(new) == 1 else {})
            self._once(topics, body, headline, details)

    def tell_of_failure(self, errors: Sequence[str]) -> None:
        """For one that no file is to blame for. Without errors, the next one will be told again."""
        topics = {"failure": re.sub(r"\d", "", "".join(errors)) if errors else None, "contract": None}
        self._once(topics, {"event": "load_failed"}, f"The load of {self.dataset} failed.", errors)

    def tell_of_contract(self, mistake: str) -> None:
        headline = f"Nothing of {self.dataset} is loaded until its contract is corrected."
        self._once({"contract": mistake}, {"event": "contract_broken"}, headline, [mistake])

    def tell_of_silence(self, dataset: Dataset, gates: Mapping[str, Sequence[GateResult]]) -> None:
        """`gates` are the results of some tables' gates while nothing was being loaded."""
        if not self.workspace.settings.webhook:
            return
        from lakegate.gates.silence import last_delivery, overdue

        topics, details, told = dict[str, str | None](), [], self._told()
        for name, results in _silence_gates(dataset, gates).items():
            ledger = Ledger.of(self.workspace.store, self.workspace.catalog.table(dataset.identifier(name)))
            last, late = str(last_delivery(ledger)), overdue(dataset, name, ledger)
            found = {name: (last, late[0]) if late else None}
            for gate in results:  # a period is told once, and not again as each of its senders comes in
                state = str([row["period"] for row in gate.examples]) if gate.examples else last
                found[f"{name} {gate.name}"] = None if gate.passed else (state, gate.message)
            topics |= {f"silent {topic}": amiss and amiss[0] for topic, amiss in found.items()}
            details += [
                one[1] for topic, one in found.items() if one and told.get(f"silent {topic}") != _digest(one[0])
            ]
        self._once(
            topics, {"event": "feed_silent"}, f"{self.dataset} is waiting for files that have not come.", details
        )

    def _once(self, topics: Topics, body: dict[str, Any], headline: str, details: Sequence[str]) -> None:
        if not self.workspace.settings.webhook:
            return
        told = self._told()
        amiss = {topic: _digest(state) for topic, state in topics.items() if state is not None}
        if not amiss.items() <= told.items() and not self._send(body, headline, details):
            return
        if (now := {topic: state for topic, state in told.items() if topic not in topics} | amiss) != told:
            with suppress(LakegateError, OSError), explained():  # the store may be what failed
                self.workspace.store.write(self._url, json.dumps(now).encode())

    @property
    def _url(self) -> str:
        return self.workspace.store.url("_watch", self.dataset, "told.json")

    def _told(self) -> dict[str, str]:
        with suppress(LakegateError, OSError, ValueError), explained():
            return dict(json.loads(self.workspace.store.read(self._url)))
        return {}

    def _send(self, body: dict[str, Any], headline: str, details: Sequence[str]) -> bool:
        import httpx
        from tenacity import Retrying, stop_after_attempt, wait_exponential

        details, workspace = list(map(redact, details)), self.workspace
        body = {"url": review_link(workspace)} | body
        lines = filter(None, [headline, *details, body["url"]])
        # Chat services show `text`, and take angle brackets in it for mentions and links.
        body = body | {"text": "\n".join(lines).replace("<", "&lt;"), "details": details}
        body |= {"dataset": self.dataset, "run_id": self.run_id}
        try:
            remember(url := expand(workspace.settings.webhook or "", workspace.environment))  # its path is its password
            for attempt in Retrying(stop=stop_after_attempt(3), wait=wait_exponential(0.2), reraise=True):
                with attempt:
                    if not (answer := httpx.post(url, json=body, timeout=_TIMEOUT_SECONDS)).is_success:
                        raise httpx.HTTPError(f"HTTP {answer.status_code}")
        except (httpx.HTTPError, httpx.InvalidURL, LakegateError) as error:
            cause = redact(str(error)) or type(error).__name__
            self.log.warning(f"The webhook was not told ({cause}). Check webhook in lakegate.yaml.")
            return False
        return True


@contextmanager
def alerting_of_contracts(workspace: Workspace) -> Iterator[None]:
    try:
        yield
    except BrokenContract as error:
        Webhook(workspace, error.dataset).tell_of_contract(str(error))
        raise


def _silence_gates(dataset: Dataset, gates: Mapping[str, Sequence[GateResult]]) -> dict[str, list[GateResult]]:
    tables = {name: dataset.contract.tables[name] for name in gates if name in dataset.contract.tables}
    titles = {name: {gate.title for gate in one.gates if gate.check in OF_SILENCE} for name, one in tables.items()}
    return {name: [gate for gate in gates[name] if gate.name in titles[name]] for name in tables}


def _digest(state: str) -> str:
    return hashlib.sha256(ascii(state).encode()).hexdigest()[:16]
