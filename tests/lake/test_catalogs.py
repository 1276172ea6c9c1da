from urllib.parse import urlsplit

import pytest

from tests.servers import new_database
from tests.site import Site


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.services)])
def shared_catalog(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/shared.db"
    else:
        with new_database() as uri:
            yield uri


def test_on_a_shared_catalog_each_user_has_a_my_of_their_own(shared_catalog, tmp_path_factory):
    lake, sites = tmp_path_factory.mktemp("lake"), {}
    for user in ("first", "second"):
        site = sites[user] = Site(tmp_path_factory.mktemp(user))
        site.configure({"LAKEGATE_USER": user}, storage={"url": str(lake)}, catalog={"uri": shared_catalog})
        site.deliver("orders.csv", f"id,item\n1,{user}\n")
        site.load(tenant="my")
    sites["first"].project.load(sites["first"].source, dataset="common")

    for user, site in sites.items():
        assert site.project.workspace.catalog.identifiers() == ["my.shop.orders", "raw.common.orders"]
        assert site.project.sql("SELECT item FROM my.shop.orders").rows() == [(user,)]
        assert site.project.sql("SELECT item FROM raw.common.orders").rows() == [("first",)]
        assert (lake / "users-general-warehouse" / user / "data/shop/files").is_dir()


@pytest.mark.services
def test_a_password_may_hold_any_character(site):
    import psycopg2

    with new_database() as uri:
        address, password = urlsplit(uri), "p@ss/w:rd#?50%"
        user = address.path[1:]
        connection = psycopg2.connect(uri)
        with connection, connection.cursor() as cursor:
            cursor.execute(f"CREATE ROLE {user} LOGIN SUPERUSER PASSWORD %s", [password])
        connection.close()
        own = f"postgres://{user}:${{DB_PASSWORD}}@127.0.0.1:{address.port}/{user}"
        site.configure({"DB_PASSWORD": password}, catalog={"uri": own})
        site.deliver("orders.csv", "id,item\n1,a\n")
        site.load()
        assert site.rows() == [(1, "a")]


def test_a_new_table_lists_its_schema_spec_and_order_once(site):
    site.deliver("orders.csv", "id,item\n1,a\n")
    site.load(partition_by="item")
    metadata = site.table().metadata
    assert [len(metadata.schemas), len(metadata.partition_specs), len(metadata.sort_orders)] == [1, 1, 1]
