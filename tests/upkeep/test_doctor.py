import json

import pytest

from lakegate.upkeep.doctor import check_up
from tests.servers import free_port, on_services


def findings(site, status):
    return {finding.check: finding.message for finding in check_up(site.folder) if finding.status == status}


def test_the_doctor_passes_an_empty_folder_and_leaves_it_empty(site):
    done = site.run("doctor", "--json")
    report = json.loads(done.stdout)
    assert (done.returncode, report["success"]) == (0, True)
    assert {check["check"] for check in report["checks"]} >= {"settings", "store", "catalog", "cluster"}
    assert site.files() == set()


@pytest.mark.slow
def test_the_doctor_reports_every_fault_with_its_setting(site, monkeypatch):
    nowhere = f"http://127.0.0.1:{free_port()}"
    keys = {"MINIO_ENDPOINT_URL": nowhere, "MINIO_ACCESS_KEY": "some-access", "MINIO_SECRET_KEY": "some-secret"}
    site.configure(keys, storage={"url": "s3://lake"}, catalog={"uri": nowhere})
    site.contract.parent.mkdir()
    site.contract.write_text("sorce: here\n")
    monkeypatch.setattr("lakegate.lake.s3.LONGEST_WAIT", 0)
    faults = findings(site, "fault")
    assert "MINIO_ENDPOINT_URL" in faults["store"]
    assert "catalog.uri" in faults["catalog"]
    assert "shop.yaml, line 1" in faults["contracts"]


@pytest.mark.parametrize(
    ("text", "remedy"),
    [("storge: {}\n", "did you mean storage?"), ("catalog:\n  uri: ${UNSET_URI}\n", "UNSET_URI is not set")],
)
def test_the_doctor_explains_a_mistake_in_the_settings(site, text, remedy):
    (site.folder / "lakegate.yaml").write_text(text)
    assert remedy in findings(site, "fault")["settings"]


def test_the_doctor_leaves_nothing_in_a_bucket_and_doubts_a_private_catalog_beside_it(site, s3):
    bucket = s3.host(site)
    assert findings(site, "fault") == {}
    assert "Set catalog.uri" in findings(site, "warning")["settings"]
    assert list(bucket.find(bucket.root)) == []


def test_the_doctor_notices_a_catalog_that_belongs_to_another_store(site):
    site.deliver("orders.csv", "id,item\n1,a\n")
    site.load()
    site.configure(storage={"url": "elsewhere"}, catalog={"uri": "sqlite:///lake/catalog.db"})
    assert "elsewhere" in findings(site, "fault")["catalog"]


@pytest.mark.services
def test_the_doctor_passes_s3_and_postgres(site):
    with on_services(site):
        site.deliver("orders.csv", "id,item\n1,a\n")
        site.load()
        assert {finding.status for finding in check_up(site.folder)} == {"ok"}
        assert "with 1 table" in findings(site, "ok")["catalog"]
