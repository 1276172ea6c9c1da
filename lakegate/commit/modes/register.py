"""The write modes, by the value of a table's `mode`."""

from lakegate.commit.modes.append import Append
from lakegate.commit.modes.base import WriteMode
from lakegate.commit.modes.overwrite import Overwrite
from lakegate.commit.modes.snapshot import Snapshot
from lakegate.contracts.model import Mode, Policies

MODES: dict[Mode, WriteMode] = {"append": Append(), "overwrite": Overwrite(), "snapshot": Snapshot()}


def mode_of(policies: Policies) -> WriteMode:
    return MODES[policies.mode or "append"]
