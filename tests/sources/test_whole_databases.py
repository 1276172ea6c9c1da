"""Through the shell: a database gives all its rows and columns, in the types of its schema, or the load is refused."""

import datetime as dt
import json
import subprocess
import uuid
from decimal import Decimal
from urllib.parse import urlsplit

import pymysql
import pytest

from lakegate.sources.databases.alchemy import Alchemy
from tests.sources.servers import mariadb_server

services = pytest.mark.services


def load(site, *arguments, status=0):
    """All that it printed."""
    done = site.run("load", *arguments, "--dataset", "shop", "--yes")
    assert done.returncode == status, done.stdout + done.stderr
    return " ".join((done.stdout + done.stderr).split())


def numbers(count):
    return ", ".join(f"({number})" for number in range(count))


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
def test_an_emptied_table_is_held_back_alone(site, any_database, key):
    any_database(f"CREATE TABLE orders (id int {key}); CREATE TABLE notes (id int)")
    any_database(f"INSERT INTO orders VALUES {numbers(100)}; INSERT INTO notes VALUES (1)")
    load(site, any_database.url)
    site.edit("notes", gates=[{"check": "reference", "columns": ["id"], "table": "orders"}])
    any_database("DELETE FROM orders; UPDATE notes SET id = 2")
    shown = load(site, status=1)
    assert "removes 100 of 100 rows" in shown and "Not loaded: orders." in shown and "to finish" not in shown
    assert (len(site.rows()), site.rows("notes")) == (100, [(2,)])
    any_database(f"INSERT INTO orders VALUES {numbers(60)}")
    load(site)
    assert len(site.rows()) == 60 and site.run("verify").returncode == 0


@pytest.mark.slow
def test_a_table_without_a_key_is_emptied_when_a_flag_says_so(site, sqlite):
    sqlite(f"CREATE TABLE orders (id int); INSERT INTO orders VALUES {numbers(10)}")
    load(site, sqlite.url)
    sqlite("DELETE FROM orders")
    assert "pass --on-changed-file replace" in (shown := load(site, status=1)) and "Nothing was loaded" in shown
    load(site, "--on-changed-file", "replace")
    assert site.rows() == []


@pytest.mark.slow
def test_dagster_loads_the_tables_beside_one_that_is_held_back(site, sqlite):
    import dagster as dg

    from ingest_assets import build_definitions

    sqlite("CREATE TABLE orders AS SELECT 1 AS id; CREATE TABLE notes AS SELECT 1 AS id")
    site.load(sqlite.url)
    job = build_definitions(site.folder).resolve_implicit_global_asset_job_def()
    job.execute_in_process(instance=(instance := dg.DagsterInstance.ephemeral()))  # which reports that first load
    sqlite("DELETE FROM orders; UPDATE notes SET id = 2")
    result = job.execute_in_process(instance=instance, raise_on_error=False)
    assert [event.asset_key.path[-1] for event in result.get_asset_materialization_events()] == ["notes"]
    assert "would lose more than 50%" in str(result.get_step_failure_events())
    assert (site.rows(), site.rows("notes")) == ([(1,)], [(2,)])


@services
def test_row_level_security_is_an_error(site, postgres):
    user, address = f"reader_{uuid.uuid4().hex[:8]}", urlsplit(postgres.uri)
    postgres(f"""
        CREATE TABLE orders AS SELECT generate_series(1, 100) AS id;
        CREATE ROLE {user} LOGIN PASSWORD '{address.password}'; GRANT SELECT ON orders TO {user}
    """)
    load(site, postgres.url.replace(f"//{address.username}:", f"//{user}:"))
    postgres("ALTER TABLE orders ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON orders USING (id <= 60)")
    assert "row-level security policy" in (shown := load(site, status=1)) and "BYPASSRLS" in shown
    assert len(site.rows()) == 100


@services
def test_invisible_columns_are_loaded(site, mariadb):
    mariadb("CREATE TABLE orders (id int INVISIBLE DEFAULT 7, note text); INSERT INTO orders VALUES ('a')")
    load(site, mariadb.url)
    assert site.rows() == [(7, "a")]


NOON = dt.datetime(2024, 5, 1, 12)
LATER_VALUES = {
    "mariadb": [
        ("double", "1.5", 1.5),
        ("double(7,2)", "1.5", 1.5),
        ("decimal(9,2)", "1.5", Decimal("1.5")),
        ("year", "2024", 2024),
        ("bool", "1", 1),
        ("mediumint unsigned", "7", 7),
        ("bit(8)", "65", b"A"),
        ("date", "'2024-05-01'", NOON.date()),
        ("datetime", f"'{NOON}'", NOON),
    ],
    "sqlite": [
        ("double", "1.5", 1.5),
        ("decimal(9,2)", "1.555", 1.555),
        ("numeric", "1.5", 1.5),
        ("boolean", "1", 1),
        ("date", "'2024-05-01'", NOON.date()),
        ("datetime", f"'{NOON}'", NOON),
        ("timestamp", "'2024-05-01T12:00'", NOON),
    ],
    "postgres": [
        ("double precision", "1.5", 1.5),
        ("numeric", "1.555", Decimal("1.555")),
        ("timestamp", f"'{NOON}'", NOON),
    ],
}


@pytest.mark.parametrize(
    ("server", "table"),
    [
        pytest.param("sqlite", "{}", marks=pytest.mark.slow),
        *(
            pytest.param(server, table, marks=services)
            for server in ("mariadb", "postgres")
            for table in ("{}", "{query: SELECT * FROM orders}")
        ),
    ],
)
def test_a_column_that_is_null_at_first_has_the_type_of_its_schema(site, request, server, table):
    run, (kinds, literals, values) = request.getfixturevalue(server), zip(*LATER_VALUES[server], strict=True)
    run(f"CREATE TABLE orders ({', '.join(f'v{place} {kind}' for place, kind in enumerate(kinds))})")
    run("INSERT INTO orders (v0) VALUES (NULL)")
    site.contract.parent.mkdir()
    site.contract.write_text(f"source: {run.url}\ntables:\n  orders: {table}\n")
    load(site)
    assert "string" not in site.types().values()
    run(f"INSERT INTO orders VALUES ({', '.join(literals)})")
    load(site)
    assert site.rows() == [(None,) * len(values), values]


@services
@pytest.mark.parametrize("settings", [{}, {"incremental": {"column": "id"}}])
def test_a_numeric_without_a_scale_takes_longer_values(site, postgres, settings):
    postgres("CREATE TABLE orders (id int PRIMARY KEY, total numeric); INSERT INTO orders VALUES (0, 1.5)")
    load(site, postgres.url)
    site.edit(**settings)
    values = ["1.5", "2.25", "12345678901234567890123", "0.000000000001"]
    for number, value in enumerate(values[1:], 1):
        postgres(f"INSERT INTO orders VALUES ({number}, {value})")
        load(site)
    assert sorted(site.rows()) == list(enumerate(map(Decimal, values)))
    postgres("INSERT INTO orders VALUES (4, 1e-20)")
    assert "total" in load(site, status=1) and len(site.rows()) == 4


@services
@pytest.mark.parametrize("server", ["postgres", "mariadb"])
@pytest.mark.parametrize("form", ["{user}:${{SECRET}}@{place}", "{user}@{place}?password=${{SECRET}}"])
def test_a_password_from_a_variable_is_taken_as_it_is(site, request, stored, server, form):
    run, user, password = request.getfixturevalue(server), f"reader_{uuid.uuid4().hex[:8]}", "p%41ss&w0rd+@/"
    run("CREATE TABLE orders AS SELECT 1 AS id")
    if server == "postgres":
        run(f"CREATE ROLE {user} LOGIN PASSWORD '{password}'; GRANT SELECT ON orders TO {user}")
    else:
        run(f"GRANT SELECT ON orders TO {user}@localhost IDENTIFIED BY '{password}'")
    site.configure({"SECRET": password})
    load(site, f"{run.url.partition(':')[0]}://" + form.format(user=user, place=run.url.rpartition("@")[2]))
    load(site)
    assert site.rows() == [(1,)] and b"w0rd" not in stored()


@services
@pytest.mark.parametrize(
    ("ending", "problem"),
    [
        ("", "names no database"),
        ("/{name}?ssl-mode=REQUIRED", "SSL is required"),
        ("/{name}?ssl-mode=yes", "Use one of"),
        ("/{name}?ssl-mode=VERIFY_CA&ssl-ca=nowhere.pem", "Check the options"),
        ("/{name}?useSSL=true", "useSSL"),
    ],
)
def test_a_wrong_mysql_address_is_explained(site, mariadb, ending, problem):
    server, _, name = mariadb.url.rpartition("/")
    done = site.run("load", server + ending.format(name=name), "--dataset", "shop", "--yes")
    assert done.returncode and problem in " ".join((done.stdout + done.stderr).split())


@services
def test_ssl_mode_secures_the_connection_to_mysql(site, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=other.test"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    with mariadb_server(tmp_path, f"--ssl-key={key}", f"--ssl-cert={certificate}") as port:
        with pymysql.connect(host="127.0.0.1", port=port, user="root", autocommit=True) as server:
            server.query("CREATE DATABASE crm")
            server.query("CREATE TABLE crm.orders AS SELECT 1 AS id")
            server.query("GRANT SELECT ON crm.* TO reader@localhost IDENTIFIED BY '' REQUIRE SSL")
        url = f"mysql://reader@127.0.0.1:{port}/crm?ssl-mode="
        load(site, f"{url}REQUIRED")
        load(site, f"{url}VERIFY_CA&ssl-ca={certificate}")
        assert "Access denied" in load(site, f"{url}DISABLED", status=1)
        assert "CERTIFICATE_VERIFY_FAILED" in load(site, f"{url}VERIFY_CA", status=1)
        assert "mismatch" in load(site, f"{url}VERIFY_IDENTITY&ssl-ca={certificate}", status=1)
    assert site.rows() == [(1,)]


@services
def test_myisam_tables_are_locked_or_refused(site, mariadb, monkeypatch):
    mariadb("CREATE TABLE notes AS SELECT 1 AS id; CREATE TABLE orders ENGINE = MyISAM AS SELECT 1 AS id")
    assert "Grant this user LOCK TABLES" in load(site, mariadb.url, status=1)
    load(site, mariadb.url, "--table", "orders")
    mariadb(f"GRANT LOCK TABLES, SHOW VIEW ON * TO {mariadb.user}; CREATE VIEW every AS SELECT * FROM orders")
    site.edit(incremental={"column": "id"})
    extract, writes = Alchemy.extract, []

    def with_a_writer(*arguments):
        with pytest.raises(pymysql.OperationalError, match="Lock wait timeout") as waited:
            mariadb("SET STATEMENT lock_wait_timeout = 0 FOR INSERT INTO orders VALUES (2)")
        writes.append(waited)
        return extract(*arguments)

    monkeypatch.setattr(Alchemy, "extract", with_a_writer)
    site.load(f"{mariadb.url}?tables=notes,every")
    assert len(writes) == 3 and site.rows() == site.rows("notes") == site.rows("every") == [(1,)]
    site.edit("notes", query="SELECT * FROM notes")
    assert "a query cannot be locked" in load(site, status=1)


@services
def test_log_positions_from_postgres_are_in_order(site, postgres):
    postgres("""
        CREATE TABLE orders (id int, lsn pg_lsn, state text);
        INSERT INTO orders VALUES (1, '0/1000060', 'paid'), (1, '0/FFFF28', 'open')
    """)
    site.contract.parent.mkdir()
    settings = {"key": "id", "latest_by": "lsn", "incremental": {"column": "lsn"}}
    site.contract.write_text(f"source: {postgres.url}\ntables:\n  orders: {json.dumps(settings)}\n")
    load(site)
    assert site.rows() == [(1, "0/1000060", "paid")]
    postgres("INSERT INTO orders VALUES (1, '1/28', 'sent')")
    load(site)
    assert site.rows() == [(1, "1/28", "sent")]
