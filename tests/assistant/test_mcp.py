import asyncio
import json

import pytest
from mcp import Client, StdioServerParameters

from lakegate import LakegateError
from lakegate.assistant.access import Access
from lakegate.assistant.tools import Tools

ARGUMENTS = {
    "read_tabular": ["path_or_url", "sample_rows"],
    "list_tables": [],
    "describe_table": ["table_name"],
    "check_ingestion_drift": ["source_path", "table_name", "business_key"],
    "write_ingested_table": ["source_path", "table_name", "business_key", "mode", "user_confirmed", "dedup_strategy"],
    "save_ingestion_skill": ["skill_name", "table_name", "business_key", "columns_json", "description"],
    "execute_sql": ["sql"],
}
JANUARY = "id,region,amount\n1,north,10\n2,south,20\n"


@pytest.fixture
def tools(site):
    return Tools(site.project.workspace, Access(site.folder), "ingest")


def state(site):
    return {path: path.read_bytes() for path in site.folder.rglob("*") if path.is_file()}


def test_a_client_goes_from_first_load_to_a_question(site):
    january = str(site.deliver("january.csv", JANUARY))
    february = str(site.deliver("february.csv", "id,region,amount,discount\n2,south,25,1\n3,east,30,2\n3,east,35,2\n"))
    command, *arguments = site.command("mcp")

    async def talk():
        async with Client(StdioServerParameters(command=command, args=arguments)) as client:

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


def test_a_skill_saved_first_renames_and_types_the_columns(site, tools):
    columns = [{"name": "id", "type": "string"}, {"name": "price", "header": "amount", "type": "DECIMAL(30,2)"}]
    tools.save_ingestion_skill("sales", "sales", "id", json.dumps(columns), "")
    source = site.deliver("a.csv", "id,region,amount\n1,north,12345678901234567890.25\n")
    tools.write_ingested_table(str(source), "sales", "id")
    rows = tools.execute_sql("SELECT id, price, region FROM ingest_sales")["rows"]
    assert rows == [{"id": "1", "price": "12345678901234567890.25", "region": "north"}]


def test_a_refused_first_load_leaves_no_dataset(site, tools):
    source = str(site.deliver("a.csv", JANUARY + "2,west,5\n"))
    with pytest.raises(LakegateError, match="duplicates"):
        tools.write_ingested_table(source, "sales", "id")
    assert not tools.workspace.datasets.names() and not tools.list_tables()["tables"]
    assert tools.write_ingested_table(source, "sales", "id", user_confirmed=True)["rows_duplicate"] == 1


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


def test_hidden_files_and_sources_outside_the_allowed_ones_are_refused(site, tools):
    (site.folder / ".env").write_text("TOKEN=abc\n")
    (site.source / "link.csv").symlink_to(site.folder / ".env")
    for name in (".env", str(site.source / "link.csv")):
        with pytest.raises(LakegateError, match="hidden"):
            tools.read_tabular(name)
    with pytest.raises(LakegateError, match="cannot name a variable"):
        tools.access.source("http://127.0.0.1:1/a.csv?t=${TOKEN}")
    access = Access(site.folder, [str(site.source), "http://127.0.0.1:1/open"])
    assert access.source("http://127.0.0.1:1/open/a.csv") and access.source(str(site.source / "a.csv"))
    for outside in (f"{site.source}/../a.csv", "http://127.0.0.1:1/open/../a.csv", "http://127.0.0.1:10/open/a.csv"):
        with pytest.raises(LakegateError, match="outside"):
            access.source(outside)
