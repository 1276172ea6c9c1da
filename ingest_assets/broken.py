"""A contract that cannot be read must not take the other datasets down, nor go unnoticed."""

import os

import dagster as dg

from ingest_assets.checks import as_code
from ingest_assets.names import ascii_name
from lakegate.errors import LakegateError
from lakegate.lake.secrets import redact


def broken_contracts(mistakes: dict[str, str]) -> list[dg.AssetsDefinition]:
    """An asset for each, which says what is wrong. `dagster definitions validate` fails instead."""
    if mistakes and os.environ.get("DAGSTER_IS_DEFS_VALIDATION_CLI"):
        raise LakegateError(redact("\n".join(mistakes.values())))
    return [_placeholder(name, redact(mistake)) for name, mistake in mistakes.items()]


def _placeholder(name: str, mistake: str) -> dg.AssetsDefinition:
    dg.get_dagster_logger().warning(f"The dataset {name} is left out. {mistake}")

    @dg.asset(
        key=["broken_contracts", ascii_name(name)],
        group_name="broken_contracts",
        description=f"Nothing of this dataset is loaded until its contract is corrected.\n\n{as_code(mistake)}",
    )
    def refuse() -> None:
        raise dg.Failure(mistake, allow_retries=False)

    return refuse
