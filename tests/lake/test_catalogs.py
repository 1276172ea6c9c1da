from urllib.parse import urlsplit

import pytest

from lakegate import LakegateError, LoadRefused
from lakegate.lake.store import Store
from lakegate.load.request import LoadRequest, Observer
from lakegate.load.run import run_load
from tests.lake.rest_stand_in import CLIENT, SECRET, WAREHOUSE, rest_catalog
from tests.servers import new_database
from tests.site import Site

TOKEN = "catalog-token-3Fh6"


@pytest.fixture
def rest(site):
    with rest_catalog(Store(str(site.root / "chosen")), TOKEN) as server:
        site.configure({"KBASE_AUTH_TOKEN": TOKEN}, catalog={"uri": server.uri, "warehouse": WAREHOUSE})
        site.deliver("orders.csv", "id,item\n1,a\n")
        yield server


def test_a_rest_catalog_chooses_where_on_s3_the_tables_lie(site, s3):
    s3.host(site)
    with rest_catalog(s3.new_bucket(), TOKEN) as rest:
        site.configure({"KBASE_AUTH_TOKEN": TOKEN}, catalog={"uri": rest.uri, "warehouse": WAREHOUSE})
        site.deliver("orders_2024-01-01.csv", "id,item\n1,a\n")
        site.deliver("people.jsonl", '{"name": "b", "home": {"town": "c"}, "tags": ["d"]}\n')
        site.load(tenant="lab")
        site.deliver("orders_2024-01-01.csv", "id,item,price\nA1,a,2.5\n")
        site.load(on_changed_file="replace", on_drift="evolve")

        assert rest.namespaces == {("lab",), ("lab", "shop")}
        assert site.project.workspace.catalog.identifiers() == ["lab.shop.orders", "lab.shop.people"]
        query = "SELECT id, price, home.town, tags FROM lab.shop.orders, lab.shop.people"
        assert site.project.sql(query).rows() == [("A1", 2.5, "c", ["d"])]
        assert len(list(rest.store.find(rest.store.url("lab/shop/orders/data")))) == 2
        assert not site.store.exists(site.store.url("warehouse"))


def test_rollback_verify_and_upkeep_work_through_a_rest_catalog(site, rest):
    site.load()
    site.deliver("orders_2.csv", "id,item\n2,b\n")
    site.load(mode="overwrite")
    site.source.joinpath("orders_2.csv").unlink()
    for command in (["rollback", "shop", "--yes"], ["maintain", "shop"], ["verify"]):
        done = site.run(*command)
        assert done.returncode == 0, done.stdout + done.stderr
    assert site.rows() == [(1, "a")]


def test_oauth_gets_a_token_and_another_when_that_expires(site, rest):
    rest.tokens.clear()
    catalog = {"uri": rest.uri, "warehouse": WAREHOUSE, "credential": f"{CLIENT}:${{CLIENT_SECRET}}"}
    site.configure({"CLIENT_SECRET": SECRET}, catalog=catalog)
    project = site.project
    project.load(site.source, dataset="shop")
    rest.tokens.clear()
    assert project.sql("SELECT item FROM raw.shop.orders").rows() == [("a",)]
    assert len(rest.tokens) == 1


def test_a_refused_first_load_leaves_no_table_and_no_namespace(site, rest):
    site.deliver("orders.csv", "id,item\n1,a\n1,b\n")
    site.refused(key="id")
    assert (rest.tables, rest.namespaces) == ({}, set())


def test_a_rival_on_another_machine_cannot_double_a_file(site, rest, tmp_path_factory):
    site.load()
    site.deliver("orders_2.csv", "id,item\n2,b\n")
    rival = Site(tmp_path_factory.mktemp("rival"))
    rival.configure(storage={"url": site.store.root}, catalog={"uri": rest.uri, "warehouse": WAREHOUSE, "token": TOKEN})
    rival.contract.parent.mkdir()
    rival.contract.write_text(site.contract.read_text().replace("../source", str(site.source)))

    class Overtaken(Observer):
        def stage(self, name, table=None):
            if name == "commit":
                assert rival.project.load("shop").tables[0].rows_written == 1

    report = run_load(site.project.workspace, LoadRequest.of(dataset="shop"), Overtaken())
    assert (report.success, report.tables[0].rows_written) == (True, 0)
    assert site.rows() == [(1, "a"), (2, "b")]


def test_a_commit_whose_answer_is_lost_is_not_repeated(site, rest):
    rest.after_commit = lambda: 504
    assert site.load().tables[0].rows_written == 1
    assert site.load().tables[0].rows_written == 0
    assert site.rows() == [(1, "a")]


def test_a_commit_that_may_have_failed_says_so_and_a_rerun_settles_it(site, rest):
    rest.before = lambda method, path: 504 if method == "POST" and path.endswith("/orders") else None
    with pytest.raises(LoadRefused, match="did not say whether a commit went through"):
        site.load()
    rest.before = lambda *_: None
    site.load()
    assert site.rows() == [(1, "a")]


def test_passing_faults_are_retried_and_forbidden_namespaces_passed_over(site, rest):
    site.load()
    rest.namespaces |= {("closed",), ("closed", "books")}
    faults = [503, 429]
    rest.before = lambda _, path: faults.pop() if faults else 403 if "closed" in path else None
    assert site.project.workspace.catalog.identifiers() == ["raw.shop.orders"]


@pytest.mark.parametrize(
    ("setting", "remedy"),
    [
        ({"token": "another-token"}, "catalog.token"),
        ({"credential": "loader:another-secret"}, "catalog.credential"),
        ({"warehouse": "elsewhere"}, "catalog.warehouse"),
        ({"uri": "thrift://127.0.0.1:1"}, "catalog.uri is not understood"),
    ],
)
def test_a_wrong_setting_is_named(site, rest, setting, remedy):
    site.configure(catalog={"uri": rest.uri, "warehouse": WAREHOUSE, **setting})
    with pytest.raises(LakegateError, match=remedy):
        site.load()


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
