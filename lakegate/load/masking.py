"""What masks ask of a load: the right key, and a rebuild when a loaded column's mask has changed."""

from collections.abc import Iterable, Mapping

from lakegate.commit.ledger import Ledger
from lakegate.conform.masks import MaskKey
from lakegate.contracts.columns import ColumnContract
from lakegate.contracts.files import Dataset
from lakegate.contracts.model import TableContract
from lakegate.contracts.names import fold
from lakegate.errors import LakegateError

KEY_VARIABLE = "LAKEGATE_MASK_KEY"


class WrongMaskKey(LakegateError):
    """The key is missing, or is not the one that the dataset's hashes were made with."""


def mask_key(environment: Mapping[str, str], dataset: Dataset, ledgers: Iterable[Ledger]) -> MaskKey:
    """`ledgers` are of the tables that have hashes. They share one key, or their hashes would not join."""
    if not (secret := environment.get(KEY_VARIABLE)):
        raise WrongMaskKey(
            f"{dataset.shown_path} has `mask: hash`, and {KEY_VARIABLE} is not set. Set it in the environment or in "
            ".env to a long random text, and keep it: every later load needs the same one."
        )
    key = MaskKey(secret.encode(errors="surrogateescape"))
    if {ledger.commit.read_with.get("mask_key") for ledger in ledgers if ledger.commit} - {None, key.fingerprint}:
        raise WrongMaskKey(
            f"{KEY_VARIABLE} is not the key that {dataset.namespace} was hashed with, so new hashes would not match "
            "the old. Set it to that key."
        )
    return key


def remasked(contract: TableContract, ledger: Ledger) -> dict[str, tuple[ColumnContract, ColumnContract]]:
    """The loaded columns whose mask has changed, each with its old and its new mask."""
    last = ledger.contract.columns
    return {
        name: (old, column)
        for name, column in contract.columns.items()
        if (old := next(filter(None, map(last.get, (name, *map(fold, column.aliases)))), None))
        and old.masking != column.masking
    }
