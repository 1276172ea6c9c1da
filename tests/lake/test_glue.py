"""Glue, as moto serves it."""

import uuid

import pytest

from lakegate.lake.catalog import COMMITTED_APART


@pytest.fixture
def tenant(site, moto):
    moto.host(site)
    site.configure(catalog={"uri": "glue://", "properties": {"glue.endpoint": moto.endpoint}})
    return f"t{uuid.uuid4().hex[:8]}"  # every test sees the same Glue


@pytest.mark.slow
def test_glue_takes_loads_in_a_flat_namespace_at_its_own_location(site, moto, tenant):
    bucket, glue = moto.new_bucket(), site.project.workspace.catalog.iceberg
    glue.create_namespace(f"{tenant}__shop", {"location": bucket.url("chosen")})
    site.deliver("items.csv", "id\n1\n")
    site.deliver("orders/1.csv", "id,item\n1,a\n")
    assert site.load(tenant=tenant, key="id", partition_by="item").warnings == [COMMITTED_APART]
    site.deliver("orders/2.csv", "id,item,price\n1,7,2.5\n")
    assert site.load(on_duplicate="replace", on_drift="evolve").warnings == []

    assert glue.load_table(f"{tenant}__shop.orders").location() == bucket.url("chosen/orders")
    assert site.project.sql(f"SELECT item, price FROM {tenant}.shop.orders").rows() == [("7", 2.5)]
    site.project.rollback("shop")
    assert site.project.sql(f"SELECT item FROM {tenant}.shop.orders").rows() == [("a",)]
    assert site.project.verify().success


def test_the_region_of_an_aws_profile_is_used(site, tenant, monkeypatch):
    (site.root / "config").write_text(f"[profile {tenant}]\nregion = eu-north-1\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(site.root / "config"))
    site.configure({"AWS_PROFILE": tenant})
    assert site.store.filesystem(site.store.root).client_kwargs["region_name"] == "eu-north-1"
    assert site.project.workspace.catalog.iceberg.glue.meta.region_name == "eu-north-1"
