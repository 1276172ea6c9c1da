import asyncio
import json
import os
from dataclasses import replace

import pytest
from mcp import Client, StdioServerParameters

from lakegate import LakegateError
from lakegate.assistant.access import Access
from lakegate.assistant.queries import QueryLimits
from lakegate.assistant.tools import Tools

ARGUMENTS = {
    "read_tabular": ["path_or_url", "sample_rows"],
    "list_tables": [],
    "describe_table": ["table_name"],
    "check_ingestion_drift": ["source_path", "table_name", "business_key"],
    "write_ingested_table": ["source_path", "table_name", "business_key", "mode", "user_confirmed", "dedup_strategy"],
    "save_ingestion_skill": ["skill_name", "table_name", "business_key", "columns_json", "description"],
    "execute_sql": ["sql"],
    "history": ["table_name", "limit"],
    "rejected_rows": ["table_name", "limit"],
    "waiting_files": ["limit"],
    "settle_waiting_file": ["id", "decision", "user_confirmed", "note"],
    "rollback": ["table_name", "user_confirmed", "load_id"],
}
JANUARY = "id,region,amount\n1,north,10\n2,south,20\n"


@pytest.fixture
def tools(site):
    return Tools(site.project.workspace, Access(site.project.workspace, [str(site.root)]), "ingest")


def state(site):
    return {path: path.read_bytes() for path in site.folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_a_client_goes_from_first_load_to_a_question(site):
    january = str(site.deliver("january.csv", JANUARY))
    february = str(site.deliver("february.csv", "id,region,amount,discount\n2,south,25,1\n3,east,30,2\n3,east,35,2\n"))
    command, *arguments = site.command("mcp", "--allow", site.source)

    async def talk():
        async with Client(StdioServerParameters(command=command, args=arguments, env=dict(os.environ))) as client:

            async def call(name, *values, **more):
                result = await client.call_tool(name, dict(zip(ARGUMENTS[name], values, strict=False)) | more)
                return result.content[0].text if result.is_error else json.loads(result.content[0].text)

            listed = (await client.list_tools()).tools
            assert {tool.name: list(tool.input_schema["properties"]) for tool in listed} == ARGUMENTS
            (seen,) = (await call("read_tabular", january))["tables"]
            assert (seen["suggested_business_key"], seen["matches"], len(seen["first_rows"])) == ("id", [], 2)
            assert (await call("write_ingested_table", january, "sales", "id"))["rows_written"] == 2
            assert "exists" in await call("write_ingested_table", january, "sales", "id", "create")
            columns = json.dumps([{"name": "amount", "type": "BIGINT", "description": "In euros."}])
            await call("save_ingestion_skill", "../Monthly sales", "sales", "id", columns, "One row a sale.")
            assert "In euros." in (site.folder / "skills/monthly-sales/SKILL.md").read_text()

            (seen,) = (await call("read_tabular", february))["tables"]
            assert seen["matches"] == [{"table": "raw.ingest.sales", "business_key": "id"}]
            before = state(site)
            drift = await call("check_ingestion_drift", february, "sales", "id")
            assert drift["schema_difference"]["lines"] == ["+ discount (long) new column"]
            assert (drift["duplicates"]["within_load"], drift["duplicates"]["with_table"]) == (1, 1)
            unconfirmed = await call("write_ingested_table", february, "sales", "id", "append")
            assert unconfirmed.items() >= drift.items() and "dedup_strategy" in drift["recommendation"]
            assert state(site) == before

            done = await call("write_ingested_table", february, "sales", "id", "append", True, "replace")
            assert (done["rows_written"], done["rows_duplicate"], done["rows_replaced"]) == (2, 1, 1)
            assert (await call("list_tables"))["tables"][0]["sql_name"] == "ingest_sales"
            assert (await call("describe_table", "ingest_sales"))["rows"] == 3
            answer = await call("execute_sql", "SELECT sum(amount) AS total, count(discount) AS n FROM ingest_sales")
            assert answer["rows"] == [{"total": 70, "n": 2}]

    asyncio.run(talk())


def test_a_missing_column_is_kept_and_an_overwriting_contract_still_appends(site, tools):
    site.deliver("orders.csv", JANUARY)
    site.load(key="id")
    site.edit(mode="overwrite")
    (later := site.root / "later.csv").write_text("id,amount\n2,99\n3,30\n")
    tools.write_ingested_table(str(later), "orders", "id", "append", user_confirmed=True)
    assert sorted(site.rows()) == [(1, "north", 10), (2, "south", 20), (3, None, 30)]
    assert "nothing to append" in tools.check_ingestion_drift(str(later), "shop.orders", "id")["recommendation"]


def test_a_retyped_column_does_not_hide_the_duplicates(site, tools):
    tools.write_ingested_table(str(site.deliver("a.csv", JANUARY)), "sales", "id")
    drift = tools.check_ingestion_drift(str(site.deliver("b.csv", "id,region,amount\n2,x,1.5\n")), "sales", "id")
    assert (drift["schema_difference"]["retyped"], drift["duplicates"]["with_table"]) == (1, 1)


@pytest.mark.slow
def test_a_skill_saved_first_renames_and_types_the_columns(site, tools):
    columns = [{"name": "id", "type": "string"}, {"name": "price", "header": "amount", "type": "DECIMAL(30,2)"}]
    tools.save_ingestion_skill("sales", "sales", "id", json.dumps(columns), "")
    source = site.deliver("a.csv", "id,region,amount\n1,north,12345678901234567890.25\n")
    tools.write_ingested_table(str(source), "sales", "id")
    rows = tools.execute_sql("SELECT id, price, region FROM ingest_sales")["rows"]
    assert rows == [{"id": "1", "price": "12345678901234567890.25", "region": "north"}]


@pytest.mark.slow
def test_a_skill_does_not_make_two_columns_one(site, tools):
    with pytest.raises(LakegateError, match="Two columns would be called a"):
        tools.save_ingestion_skill("blood", "blood", "", json.dumps({"A+": "long", "A-": "long"}), "")
    assert not tools.workspace.datasets.names()


@pytest.mark.slow
def test_a_refused_first_load_leaves_no_dataset(site, tools):
    source = str(site.deliver("a.csv", JANUARY + "2,west,5\n"))
    with pytest.raises(LakegateError, match="duplicates"):
        tools.write_ingested_table(source, "sales", "id")
    assert not tools.workspace.datasets.names() and not tools.list_tables()["tables"]
    assert tools.write_ingested_table(source, "sales", "id", user_confirmed=True)["rows_duplicate"] == 1


@pytest.mark.slow
def test_sql_is_read_only_and_reaches_only_the_tables(site, tools):
    source = site.deliver("a.csv", JANUARY)
    tools.write_ingested_table(str(source), "sales", "id")
    before, out = state(site), site.root / "out.csv"
    for query in (
        f"SELECT * FROM read_csv('{source}')",
        f"SELECT * FROM '{source}'",
        f"SELECT * FROM read_blob('{site.folder}/lake/catalog.db')",
        f"SELECT * FROM glob('{site.folder}/*')",
        f"COPY ingest_sales TO '{out}'",
        f"SELECT 1; COPY ingest_sales TO '{out}'",
        f"ATTACH '{out}' AS other",
        "DELETE FROM ingest_sales",
        "SET enable_external_access = true",
        "SELECT getenv('HOME')",
    ):
        with pytest.raises(LakegateError):
            tools.execute_sql(query)
    assert state(site) == before and not out.exists()
    many = tools.execute_sql("SELECT * FROM range(1000000)")
    assert (len(many["rows"]), many["truncated"]) == (200, True)


@pytest.mark.slow
def test_hidden_files_and_sources_outside_the_allowed_ones_are_refused(site, tools):
    (site.folder / ".env").write_text("TOKEN=abc\n")
    (site.source / "link.csv").symlink_to(site.folder / ".env")
    for name in (".env", str(site.source / "link.csv")):
        with pytest.raises(LakegateError, match="hidden"):
            tools.read_tabular(name)
    with pytest.raises(LakegateError, match="cannot name a variable"):
        tools.access.source("http://127.0.0.1:1/a.csv?t=${TOKEN}")
    with pytest.raises(LakegateError, match="is a database"):
        tools.access.source("mysql://127.0.0.1:1/crm?local_infile=1")
    access = Access(tools.workspace, [str(site.source), "http://127.0.0.1:1/open"])
    assert access.source(str(site.source / "a.csv"))
    for outside in (f"{site.source}/../a.csv", "http://127.0.0.1:1/open/../a.csv", "http://127.0.0.1:10/open/a.csv"):
        with pytest.raises(LakegateError, match="outside"):
            replace(tools, access=access).read_tabular(outside)


UPDATE = "id,region,amount\n2,south,25\n"


def amounts(site, table="sales"):
    return site.project.sql(f"SELECT amount FROM ingest_{table} ORDER BY id")["amount"].to_list()


@pytest.mark.slow
@pytest.mark.parametrize("more", ["", "3,east,30\n"])
@pytest.mark.parametrize("again", ["b.csv", "upload/7f3a.csv"])
def test_a_change_of_mind_about_duplicates_applies_either_way(site, tools, more, again):
    tools.write_ingested_table(str(site.deliver("a.csv", JANUARY)), "sales", "id")
    extra = [30] * bool(more)
    for name, strategy, expected in (
        ("b.csv", "skip", 20),
        (again, "replace", 25),
        (again, "replace", 25),
        ("b.csv", None, 25),
        ("b.csv", "skip", 20),
    ):
        tools.write_ingested_table(str(site.deliver(name, UPDATE + more)), "sales", "id", "append", True, strategy)
        assert amounts(site) == [10, expected, *extra]
    assert site.project.verify().success


@pytest.mark.slow
def test_skip_undoes_a_replace_that_was_the_files_only_write_and_no_later_one(site, tools):
    def append(name, content, strategy):
        return tools.write_ingested_table(str(site.deliver(name, content)), "sales", "id", "append", True, strategy)

    tools.write_ingested_table(str(site.deliver("a.csv", JANUARY)), "sales", "id")
    append("b.csv", UPDATE + "3,east,30\n", "replace")
    append("b.csv", UPDATE + "3,east,30\n", "skip")
    assert amounts(site) == [10, 20, 30]
    append("c.csv", "id,region,amount\n1,north,11\n", "replace")
    append("d.csv", "id,region,amount\n4,north,40\n", "replace")
    assert "rollback" in append("c.csv", "id,region,amount\n1,north,11\n", "skip")["warnings"][0]
    assert amounts(site) == [11, 20, 30, 40]


@pytest.mark.slow
def test_rollback_undoes_one_write_of_the_named_table_and_it_can_be_created_again(site, tools):
    source = str(site.deliver("a.csv", JANUARY))
    tools.write_ingested_table(source, "sales", "region")
    tools.write_ingested_table(source, "later", "id")
    before, shown = state(site), tools.rollback("sales")
    assert state(site) == before
    assert tools.rollback("sales", True, shown["load_id"])["rolled_back"]
    assert (amounts(site), amounts(site, "later")) == ([], [10, 20])
    tools.write_ingested_table(source, "sales", "id")
    with pytest.raises(LakegateError, match="Nothing was undone"):
        tools.rollback("sales", True, shown["load_id"])
    assert (amounts(site), tools.describe_table("sales")["business_key"]) == ([10, 20], "id")


@pytest.mark.slow
def test_a_tables_name_in_sql_means_the_same_in_the_shell(site, tools):
    other = replace(tools, home="chat")
    assert other.write_ingested_table(str(site.deliver("a.csv", UPDATE)), "sales", "id")["sql_name"] == "ingest_sales"
    assert amounts(site) == [25]
    tools.write_ingested_table(str(site.deliver("b.csv", JANUARY)), "sales", "id")
    assert amounts(site) == [10, 20]
    assert [table["sql_name"] for table in other.list_tables()["tables"]] == ["raw.chat.sales", "raw.ingest.sales"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("query", "limits", "complaint"),
    [
        ("SELECT max(range) FROM range(10000000000000)", QueryLimits(seconds=1), "after 1 s"),
        ("SELECT repeat('x', 900000000 + range) FROM range(2)", QueryLimits(120, 512), "512 MB|[Oo]ut of [Mm]emory"),
    ],
)
def test_a_query_past_a_limit_is_stopped_and_the_next_one_runs(tools, query, limits, complaint):
    with pytest.raises(LakegateError, match=complaint):
        replace(tools, limits=limits).execute_sql(query)
    assert tools.execute_sql("SELECT 1 AS one")["rows"] == [{"one": 1}]


@pytest.mark.slow
def test_an_allowed_server_cannot_lead_outside_what_is_allowed(site, tools, web):
    moves = {"/open/moved.csv": "/open/a.csv", "/open/out.csv": "/private/a.csv"}
    web.answer = lambda asked: (
        web.Reply(status=302, headers={"Location": moves[asked.path]}) if asked.path in moves else JANUARY.encode()
    )
    limited = replace(tools, access=Access(tools.workspace, [f"{web.url}/open"]))
    assert limited.write_ingested_table(f"{web.url}/open/moved.csv", "sales", "id")["rows_written"] == 2
    for tool in (limited.read_tabular, lambda url: limited.write_ingested_table(url, "other", "id")):
        with pytest.raises(LakegateError, match="outside"):
            tool(f"{web.url}/open/out.csv")
    assert "/private/a.csv" not in {asked.path for asked in web.requests}
    with pytest.raises(LakegateError, match="names no server"):
        tools.read_tabular(f"sqlite:///{site.folder}/.hidden.db")


@pytest.mark.slow
def test_an_assistant_settles_what_the_shell_refused_only_once_confirmed(site, tools):
    site.deliver("orders.csv", JANUARY)
    site.load()
    site.deliver("orders.csv", JANUARY.replace("20", "25"))
    site.refused()
    (listed,) = tools.waiting_files()["files"]
    before = state(site)
    (effect,) = tools.settle_waiting_file(listed["id"], "accept")["effects"]
    assert (effect["added"], effect["removed"]) == (1, 1) and "next" in tools.settle_waiting_file(
        listed["id"], "decline"
    )
    assert state(site) == before
    assert tools.settle_waiting_file(listed["id"], "accept", True)["success"] and site.rows()[1] == (2, "south", 25)
