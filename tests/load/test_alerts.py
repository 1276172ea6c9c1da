"""The webhook is told from every door, and once for each thing that is amiss."""

import time

import pytest
from ruamel.yaml import YAML

from tests.in_process import recording_server
from tests.load.test_each_file import FAULTY, GOOD, RESULTS, each_file

pytestmark = pytest.mark.slow


@pytest.fixture
def told(site):
    """Gives the alerts since it was last asked."""
    with recording_server() as (address, received):
        site.configure(webhook=f"{address}/hook")
        site.state_tables(RESULTS)
        site.deliver("first.csv", GOOD)
        site.load()
        yield lambda: [received.pop(0) for _ in range(len(received))]


def test_a_refusal_is_told_once_and_a_changed_file_again(site, told):
    site.deliver("clay.csv", FAULTY["value"][0])
    assert site.run("load", "shop", "--yes", "--dry-run").returncode == 1 and told() == []
    assert site.run("load", "shop", "--yes").returncode == 1
    (alert,) = told()
    assert alert["event"] == "load_failed" and alert["waiting"][0]["id"] == each_file(site)["clay.csv"].id
    site.deliver("cook.csv", FAULTY["column"][0])
    each_file(site)
    site.refused()
    assert [[one["file"] for one in alert["waiting"]] for alert in told()] == [["cook.csv"]]
    site.deliver("clay.csv", FAULTY["many"][0])
    each_file(site)
    assert [[one["file"] for one in alert["waiting"]] for alert in told()] == [["clay.csv"]]


@pytest.mark.parametrize(
    "gate", ["{check: freshness, max_age: 1s}", "{check: complete, column: county, values: [clay]}"]
)
def test_silence_is_told_once(site, told, gate):
    site.edit("results", gates=[YAML().load(gate)])
    time.sleep(1)
    assert [site.run(*command).returncode for command in (["check"], ["load", "shop"], ["check"])] == [1, 1, 1]
    assert [alert["event"] for alert in told()] == ["feed_silent"]


def test_a_broken_contract_is_told_once_each_time_that_it_breaks(site, told):
    for _ in range(2):
        site.rewrite("scope:", "scop:")
        assert [site.run(*command).returncode for command in (["load", "shop"], ["check"], ["load"])] == [1, 1, 1]
        assert [(alert["event"], alert["dataset"]) for alert in told()] == [("contract_broken", "shop")]
        site.rewrite("scop:", "scope:")
        site.load()


def test_another_failure_is_told_once_until_a_load_succeeds(site, told):
    for _ in range(2):
        site.source.rename(moved := site.root / "moved")
        assert [site.run("load", "shop").returncode for _ in range(2)] == [1, 1] and len(told()) == 1
        moved.rename(site.source)
        site.load()
