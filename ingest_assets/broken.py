"""A dataset whose contract has a mistake. Its tables stay assets, are red, and say what is wrong."""

import os
from contextlib import suppress
from typing import Any

import dagster as dg

from ingest_assets.events import as_code
from ingest_assets.internals import NO_RUN, plan_materialization
from ingest_assets.names import ascii_name, asset_key
from ingest_assets.notices import give_notice
from ingest_assets.runs import plain_failure
from lakegate.errors import LakegateError
from lakegate.lake.failures import explained
from lakegate.lake.workspace import Workspace

_CHECK = "contract"
_HEADLINE = "Nothing of this dataset is loaded until its contract is corrected."


def broken_dataset(workspace: Workspace, name: str, mistake: str) -> dg.Definitions:
    """Under `dagster definitions validate`, which sets this variable, the mistake is an error."""
    if os.environ.get("DAGSTER_IS_DEFS_VALIDATION_CLI"):
        raise LakegateError(mistake)
    dg.get_dagster_logger().warning(f"The dataset {name} is left out. {mistake}")
    about, tables = f"{_HEADLINE}\n\n{as_code(mistake)}", _tables(workspace, name)
    specs = [dg.AssetSpec(["broken_contracts", ascii_name(name)], description=about, group_name="broken_contracts")]
    specs += [dg.AssetSpec(key, description=about, group_name=ascii_name(name), kinds={"iceberg"}) for key in tables]
    checks = [dg.AssetCheckSpec(_CHECK, asset=key, description="The contract can be read.") for key in tables]

    @dg.multi_asset(name=f"refuse_{ascii_name(name)}", specs=specs, check_specs=checks, can_subset=True)
    def refuse() -> Any:
        yield from (_failed_check(key, mistake) for key in tables)
        raise plain_failure(mistake)

    return dg.Definitions(assets=[refuse])


def show_mistake(instance: dg.DagsterInstance, workspace: Workspace, name: str, mistake: str | None) -> None:
    """With None, the mistake has been corrected."""
    run_id = give_notice(instance, f"{_HEADLINE}\n\n{mistake}") if mistake else NO_RUN
    for key in _tables(workspace, name):
        plan_materialization(instance, key, None, run_id)
        if mistake:
            instance.report_runless_asset_event(_failed_check(key, mistake))


def _failed_check(key: dg.AssetKey, mistake: str) -> dg.AssetCheckEvaluation:
    return dg.AssetCheckEvaluation(key, _CHECK, False, {"mistake": mistake}, description=_HEADLINE)


def _tables(workspace: Workspace, name: str) -> list[dg.AssetKey]:
    """From the catalog, since the contract cannot say. A namesake in another tenant has a file of its own."""
    names = workspace.datasets.names()

    def is_own(namespace: str) -> bool:
        return namespace == name or (namespace.partition(".")[2] == name and namespace not in names)

    with suppress(LakegateError), explained():
        return [asset_key(one) for one in workspace.catalog.identifiers() if is_own(one.rpartition(".")[0])]
    return []
