"""Format 2 kept the refusals of Dagster's runs in a file for each run, by table and date."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from lakegate.lake.store import Store


@contextmanager
def released_refusals(store: Store, dataset: str) -> Iterator[list[dict[str, Any]]]:
    """Today's record of each file, less its id and dataset. The old files are removed once the block has ended."""
    urls, old = [url for url, _ in store.find(store.url("_watch", dataset, "refusals", ""))], []
    for url in urls:
        with suppress(FileNotFoundError, ValueError):
            old += json.loads(store.read(url))
    records: dict[str, dict[str, Any]] = {}
    for refusal in sorted(old, key=lambda refusal: refusal["at"]):
        times = dict.fromkeys(("since", "at", "run_at"), refusal["at"])
        for file in refusal["files"]:
            record = records.setdefault(file, {"file": file, "relative": file, "reason": "It waits.", "parts": []})
            record |= times | {"run_id": refusal["run_id"], "origin": refusal["origin"]}
            record |= {"reason": refusal["reason"]} if refusal["reason"] else {}
            choices = (gate["choice"] for gate in refusal["gates"] if gate["choice"] and not gate["passed"])
            record |= {"policies": {one["policy"]: one["recommended"] or one["options"][0] for one in choices}}
            record |= {"url": file, "options": {"source": file}} if refusal["origin"] else {}
            unit = {"location": file, "relative": file, "sha256": "", "size": 0, "format": "", "date": refusal["day"]}
            record["parts"].append({name: refusal[name] for name in ("table", "day", "gates")} | {"unit": unit})
    yield list(records.values())
    for url in urls:
        store.remove(url)
