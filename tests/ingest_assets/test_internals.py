"""What lakegate takes from Dagster beyond its public interface still does what lakegate needs."""

import re
from pathlib import Path

import dagster as dg

from ingest_assets import internals

DAYS = dg.DailyPartitionsDefinition("2023-01-01")


def test_no_other_module_imports_a_private_name():
    root = Path(internals.__file__).parents[1]
    modules = [*root.glob("ingest_assets/*.py"), *root.glob("resources/*.py"), root / "definitions.py"]
    assert [path.name for path in modules if re.search(r"dagster\w*\._", path.read_text())] == ["internals.py"]


def test_a_bare_output_lets_the_next_step_run_and_materializes_nothing():
    @dg.asset(partitions_def=DAYS, dagster_type=dg.Nothing)
    def table():
        yield internals.bare_output("result")

    @dg.asset(deps=[table])
    def mart(): ...

    result = dg.materialize([table, mart], partition_key="2023-01-02")
    assert [event.asset_key for event in result.get_asset_materialization_events()] == [mart.key]


def test_a_run_is_tagged_and_failed_from_outside():
    with dg.DagsterInstance.ephemeral() as instance:
        run = instance.add_run(dg.DagsterRun("job", status=dg.DagsterRunStatus.STARTED))
        internals.tag_run(instance, run.run_id, {"a": "b"})
        internals.fail_run(instance, run, "It died.")
        (record,) = instance.get_run_records(dg.RunsFilter(tags={"a": "b"}))
    assert record.dagster_run.status == dg.DagsterRunStatus.FAILURE


def test_a_plan_for_a_failed_run_makes_a_date_red_and_one_for_no_run_keeps_it_missing():
    key, days = dg.AssetKey("table"), ["2023-01-01", "2023-01-02"]
    with dg.DagsterInstance.ephemeral() as instance:
        run = instance.add_run(dg.DagsterRun("job", status=dg.DagsterRunStatus.FAILURE))
        for day in days:
            internals.plan_materialization(instance, key, day, run.run_id)
        assert internals.last_planned(instance, key).run_id == run.run_id
        internals.plan_materialization(instance, key, days[1], internals.NO_RUN)
        statuses = instance.get_status_by_partition(key, days, DAYS)
    assert [status and status.name for status in statuses.values()] == ["FAILED", None]


def test_a_checks_earlier_results_are_found_behind_a_plan():
    @dg.asset(check_specs=[dg.AssetCheckSpec("gate", asset="table")])
    def table():
        raise dg.Failure("before its check")

    check = dg.AssetCheckKey(table.key, "gate")
    with dg.DagsterInstance.ephemeral() as instance:
        instance.report_runless_asset_event(dg.AssetCheckEvaluation(table.key, "gate", True))
        before = internals.last_check_ids(instance, [check])
        dg.materialize([table], instance=instance, raise_on_error=False)
        results = [record.evaluation for record in internals.check_records(instance, check)]
        assert [result and result.passed for result in results] == [None, True]
        assert internals.last_check_ids(instance, [check]) > before
