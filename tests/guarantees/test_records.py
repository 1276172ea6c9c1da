"""The records beside bronze, in the layout that BERDL's users know."""

import hashlib
import json
import uuid

import pytest
from ruamel.yaml import YAML

from tests.guarantees.processes import At, load

HOME = "tenant-general-warehouse/raw/datasets/shop"
ORDERS = "id,amount\n1,10\n2,20\n"


def record(site, home=HOME):
    return YAML().load(site.store.read(site.store.url(home, "metadata", "orders.yaml")))


def progress(site):
    return [json.loads(line) for line in site.store.read(site.store.url(HOME, "_ingest_progress.jsonl")).splitlines()]


def test_the_metadata_is_written_before_and_after_with_the_contracts_provenance(site):
    site.deliver("orders.csv", ORDERS)
    site.contract.parent.mkdir()
    site.contract.write_text(
        "source: ../source\nauthor: the shop\nversion: 1.2\ncontributors: [till, depot]\norigin: the till's export\n"
        "tables:\n  orders: {title: Orders, description: One sale a row}\n"
    )
    during = []
    assert load(site.folder, None, At("stage", None, lambda: during.append(record(site)))).success
    assert (during[0]["status"], during[0]["ingest_completed_at"]) == ("in_progress", None)

    after = record(site)
    assert " ".join(after) == (
        "schema_version identifier tenant dataset namespace table title source date_accessed status ingested_by "
        "ingest_started_at data_schema_location version description ingest_contributors ingest_completed_at"
    )
    assert uuid.UUID(after["identifier"]) == uuid.UUID(during[0]["identifier"])
    stated = ("namespace", "title", "source", "status", "ingested_by", "version", "ingest_contributors")
    assert [after[key] for key in stated] == [
        *("raw.shop", "Orders", "the till's export", "completed", "the shop", "1.2"),
        ["till", "depot"],
    ]
    assert site.store.read(after["data_schema_location"]) == site.contract.read_bytes()


def test_bronze_and_the_progress_log_follow_a_load_and_a_refusal(site):
    site.deliver("orders.csv", ORDERS)
    site.load()
    copy = site.store.url(HOME, "files", hashlib.sha256(ORDERS.encode()).hexdigest(), "orders.csv")
    site.deliver("orders.csv", "id,amount\n3,30\n")
    site.refused()
    assert [url for url, _ in site.store.find(site.store.url(HOME, "files"))] == [copy]
    assert site.store.read(copy) == ORDERS.encode()
    assert record(site)["status"] == "failed"

    lines = progress(site)
    assert [line["status"] for line in lines] == ["started", "complete", "started", "failed"]
    assert all(line["table"] == "orders" and line["timestamp"].endswith("+00:00") for line in lines)
    assert (lines[1]["rows_written"], lines[1]["total_rows"]) == (2, 2)
    assert "orders.csv" in lines[3]["error"]


def test_a_load_whose_work_a_rival_did_leaves_no_record_in_progress(site):
    site.deliver("orders.csv", ORDERS)

    class Late(At):
        def confirm(self, plan):
            return site.load().success

    assert load(site.folder, site.source, Late(None, None, None)).tables[0].status == "unchanged"
    assert record(site)["status"] == "completed"


@pytest.mark.disk_only
def test_a_private_dataset_lies_under_its_user(site):
    site.configure(user="tester")
    site.deliver("orders.csv", ORDERS)
    site.load(tenant="my")
    private = record(site, "users-general-warehouse/tester/data/shop")
    assert (private["tenant"], private["namespace"]) == (None, "my.shop")
