"""What a write mode decides: which rows a table gains and loses by the files that are read."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace

from lakegate.commit.changes import Changes
from lakegate.commit.steps import Known, Offer, Step
from lakegate.commit.write import Write
from lakegate.contracts.model import Policies, TableContract
from lakegate.sources.units import Unit


class WriteMode(ABC):
    """The rest of lakegate asks a mode for these traits, and never for its name."""

    accumulates = False
    """A new file adds to the held rows, and `on_changed_file` says what a changed file does."""
    delivers_whole = False
    """Each delivery is the whole table. Such a table takes no other mode, and always has the `deletions` gate."""
    rereads_seen = False
    """The supplied files take the place of held rows, so they are read even if they were loaded before."""

    def needed_again(self, offer: Offer, known: Known) -> Iterable[Unit]:
        """The offered units that must be read even if they were loaded before."""
        return ()

    @abstractmethod
    def changes(self, write: Write) -> Changes:
        """Works out the commit from the staged rows."""

    @abstractmethod
    def mistake_in(self, contract: TableContract, policies: Policies) -> str | None:
        """Which of the table's settings does not go with this mode, and what to do about it."""

    def replaces_everything(self, contract: TableContract, steps: Sequence[Step]) -> bool:
        """Whether none of the held rows will stay, so that a new type or layout need not rebuild them."""
        return False


def keeping_rejects(changes: Changes) -> Changes:
    """A file's rejected rows are not replaced with the others. They must stay listed, and come back with a reload."""
    reduced = [e._replace(state="held") if e.rows_rejected and not e.corrected else e for e in changes.reduced]
    return replace(changes, reduced=reduced)


def updating_settings(contract: TableContract) -> list[str]:
    """Those of the table's settings that need later rows to change earlier ones."""
    return [name for name in ("history", "latest_by", "deleted_when") if getattr(contract, name)]
