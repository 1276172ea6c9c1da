"""Makes a refusal of each file that a load has held back."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from lakegate.commit.scopes import sender_of
from lakegate.faults import Fault
from lakegate.lake.secrets import public_url, redact
from lakegate.load.blame import Blame
from lakegate.load.holding_back import HoldingBack
from lakegate.load.intake import NO_TABLE, Intake
from lakegate.load.refusals import Part, Refusal
from lakegate.load.senders import presumed_for
from lakegate.sources.listing import SourceFile

_MOST_STRAYS = 1_000


class Refusing:
    def __init__(self, holding: HoldingBack) -> None:
        self._holding, self._supply = holding, holding.supply
        self._now = datetime.now(UTC).isoformat(timespec="microseconds")
        self._by_scope: dict[object, list[str]] = defaultdict(list)
        for location, parts in holding.parts.items() if holding.at_fault else ():
            for part in (part for part in parts if holding.rules[part.table].load.contract.scope):
                self._by_scope[part.table, holding.rules[part.table].scope(part.unit)].append(location)

    def refusals(self) -> Iterator[Refusal]:
        holding, dataset = self._holding, self._supply.feed.dataset
        yield from (self._refusal(location, blame) for location, blame in holding.at_fault.items())
        for location, (first, is_later) in holding.behind.items():
            if location not in holding.held_already:
                why = "order matters in its table, and it comes after" if is_later else "it is one delivery with"
                reason = f"It waits, since {why} {first}, which is refused. Correct, accept or decline that one."
                yield replace(self._refusal(location, Blame(reasons=[reason])), behind=first, is_later=is_later)
        intake, request = holding.planned.intake if holding.planned else Intake(), self._supply.request
        for location in () if holding.is_fetched else intake.strays[:_MOST_STRAYS]:
            if location in holding.out or location not in (request.bounds.files or [location]):
                continue
            why = next((why for path, why in intake.passed_over if path == location), NO_TABLE)
            remedy = f"Rename it, add it to a table's `files` in {dataset.shown_path}, or accept it as a new table."
            rule, wanted = f"it is not loaded: {why}.", "a file with the usual name and format"
            fault = Fault(location, rule, remedy=remedy if why == NO_TABLE else "", wanted=wanted)
            reason = f"{location} is not loaded: {why}. {fault.remedy}".strip()
            yield self._refusal(location, Blame(reasons=[reason], faults=[fault]), is_stray=True)

    def _refusal(self, location: str, blame: Blame, is_stray: bool = False) -> Refusal:
        holding, feed, caller = self._holding, self._supply.feed, self._supply.request.caller
        file, identity, earlier = holding.files[location], holding.identity(location), holding.earlier.get(location)
        same = earlier if earlier and earlier.id == identity else None
        blamed = {(part.table, part.unit) for part in blame.parts}
        others = [] if is_stray else holding.parts_of(location)
        parts = [*blame.parts, *(part for part in others if (part.table, part.unit) not in blamed)]
        failed = [gate for part in parts for gate in part.gates if gate.blocks]
        choices = [gate.choice for gate in failed if gate.choice] if all(gate.choice for gate in failed) else []
        scopes = (
            (part.table, holding.rules[part.table].scope(part.unit)) for part in parts if part.table in holding.rules
        )
        beside = {holding.identity(other) for scope in scopes for other in self._by_scope[scope]} - {identity}
        run_id, run_at = (same.run_id, same.run_at) if same and not caller.run_id else (caller.run_id, self._now)
        faults = sorted(blame.faults, key=lambda fault: (fault.file, fault.line or 0))
        is_plain = not (holding.is_fetched or file.members) and public_url(file.url) == file.url
        return Refusal(
            id=identity,
            dataset=feed.dataset.name,
            file=location,
            sha256=holding.sha256(location),
            sender=self._sender(parts),
            reason=redact("\n".join(dict.fromkeys(blame.reasons))),
            faults=[replace(f, rule=redact(f.rule)) if "://" in f.rule or not f.line else f for f in faults],
            policies={choice.policy: choice.recommended or choice.options[0] for choice in choices},
            since=earlier.since if earlier else self._now,
            at=same.at if same else self._now,
            parts=parts,
            is_stray=is_stray,
            beside=same.beside if same else sorted(beside),
            corrects=holding.corrections.get(location, ""),
            archive=file.location if file.location != location else "",
            relative=file.relative + location.removeprefix(file.location),
            url=file.url if is_plain else "",
            options=self._finding_options(file),
            project="" if feed.dataset.text else str(self._supply.workspace.folder),
            run_id=run_id,
            run_at=run_at,
            origin=caller.origin or (same.origin if same else {}),
        )

    def _sender(self, parts: list[Part]) -> str | None:
        for part in (part for part in parts if part.table in self._holding.rules):
            contract = self._holding.rules[part.table].load.contract
            if sender := sender_of(presumed_for(part.unit, contract), contract.scope or contract.captures):
                return sender
        return None

    def _finding_options(self, file: SourceFile) -> dict[str, Any]:
        """As `LoadRequest.of` takes them. A source's credentials are not kept."""
        request, feed = self._supply.request, self._supply.feed
        is_named = request.source is not None and (file.one_off or not feed.dataset.text or request.table)
        options = {"source": public_url(feed.written) if is_named else None, "tenant": feed.dataset.contract.tenant}
        options |= {"table": request.table if is_named else None, **request.policies.model_dump()}
        options["answers"] = request.caller.answers
        new = {name: getattr(request.new, name) for name in ("key", "partition_by", "frequency", "profile")}
        new = {name: list(value) if isinstance(value, tuple) else value for name, value in new.items()}
        return {name: value for name, value in (options | new).items() if value}
