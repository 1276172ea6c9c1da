import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakegate.errors import UnreadableFile
from lakegate.readers.chunks import DeclaredColumn, DeclaredTable, Input
from lakegate.readers.formats import FORMATS
from lakegate.readers.sql.ddl import declared_tables, write_ddl
from lakegate.readers.sql.types import contract_type


@pytest.mark.parametrize(
    ("dialect", "sql_type", "expected"),
    [
        ("", "INT", "long"),
        ("", "REAL", "double"),
        ("", "NUMERIC", None),
        ("", "STRING", "string"),
        ("", "NUMERIC(50, 2)", None),
        ("", "no such type", None),
        ("duckdb", "DECIMAL(9)", "decimal(9,0)"),
        ("duckdb", "STRUCT(a INTEGER, b VARCHAR[])", "struct<a: long, b: list<string>>"),
        ("mysql", "bigint(20) unsigned", "decimal(20,0)"),
        ("mysql", "tinyint(1)", "long"),
        ("mysql", "decimal(10,2) unsigned", "decimal(10,2)"),
        ("mysql", "timestamp(3)", "timestamp"),
        ("mysql", "time", None),
        ("mysql", "enum('a','b')", "string"),
        ("postgres", "timestamp(3) with time zone", "timestamptz"),
        ("postgres", "timestamp without time zone", "timestamp"),
        ("postgres", "time with time zone", "string"),
        ("postgres", "character varying(20)", "string"),
        ("postgres", "double precision", "double"),
        ("postgres", "bytea", "binary"),
        ("postgres", "bit(3)", None),
        ("postgres", "money", None),
        (
            "spark",
            "ARRAY<STRUCT<Id: INT, tags: MAP<STRING, DOUBLE>>>",
            "list<struct<id: long, tags: map<string, double>>>",
        ),
        ("sqlite", "BOOLEAN", "boolean"),
    ],
)
def test_a_type_holds_all_that_its_source_holds(dialect, sql_type, expected):
    assert contract_type(sql_type, dialect) == expected


def test_comments_keys_and_later_changes():
    script = """
        -- It's a shop; of sorts.
        CREATE TABLE IF NOT EXISTS public."Order Line" (
            id serial, -- The line's number
            key varchar(9) DEFAULT 'NOT NULL, (' CHECK (key IS NOT NULL),
            price numeric(8, 2) NOT NULL -- In euros
        );
        ALTER TABLE ONLY public."Order Line" ADD CONSTRAINT pk PRIMARY KEY (id, KEY);
        ALTER TABLE "Order Line" ADD COLUMN a date, ADD b date, DROP COLUMN a, RENAME COLUMN b TO sold;
        COMMENT ON TABLE public."Order Line" IS 'What was sold';
        COMMENT ON COLUMN public."Order Line".key IS 'A code';
    """
    columns = (
        DeclaredColumn("id", "long", False, "The line's number"),
        DeclaredColumn("key", "string", False, "A code"),
        DeclaredColumn("price", "decimal(8,2)", True, "In euros"),
        DeclaredColumn("sold", "date"),
    )
    assert declared_tables(script, "s.sql") == [DeclaredTable("Order Line", columns, ("id", "key"), "What was sold")]


def test_mysql_indexes_are_not_columns():
    script = r"""CREATE TABLE `t` (`a` text CHARACTER SET utf8 NOT NULL COMMENT 'it\'s', PRIMARY KEY (`a`(5)),
        KEY `date` (`a`), FULLTEXT KEY f (`a`)) ENGINE=InnoDB COMMENT='All';"""
    expected = DeclaredTable("t", (DeclaredColumn("a", "string", True, "it's"),), ("a",), "All")
    assert declared_tables(script, "s.sql") == [expected]


def test_a_file_without_semicolons_or_types(tmp_path):
    (tmp_path / "file").write_text("CREATE TABLE [é] (x, y INTEGER PRIMARY KEY)\nCREATE TABLE b (z)", "utf-16")
    first, second = FORMATS["sql"].declared(Input("s.sql", tmp_path / "file"))
    assert (first.name, first.key, second.columns) == ("é", ("y",), (DeclaredColumn("z", None),))


@pytest.mark.parametrize(
    ("top", "item"),
    [
        ("-- PostgreSQL database dump", "a bit varying(5) DEFAULT B'1'::\"bit\" NOT NULL"),
        ("-- PostgreSQL database dump", "a interval day to second(3) CHECK (a > '1 day') NO INHERIT NOT NULL"),
        ("-- PostgreSQL database dump", 'a public.first COLLATE pg_catalog."C" CONSTRAINT "n n" NOT NULL'),
        ("-- MySQL dump", "`a` float unsigned NOT NULL /*!80023 INVISIBLE */"),
        ("-- MySQL dump", "`a` point NOT NULL"),
        ("-- MySQL dump", "a text CHARACTER SET utf8 COLLATE utf8_bin COMPRESSED NOT NULL"),
        ("PRAGMA x;", "'a' UNSIGNED BIG INT NOT NULL ON CONFLICT REPLACE"),
        ("GO", "[a] [int] IDENTITY(1,1) NOT FOR REPLICATION NOT NULL"),
    ],
)
@pytest.mark.parametrize(
    "key", ["PRIMARY KEY (b DESC, a) USING BTREE", "CONSTRAINT p PRIMARY KEY CLUSTERED (b, a ASC)"]
)
def test_clauses_that_sqlglot_does_not_know_cost_no_column(top, item, key):
    (table,) = declared_tables(f"{top}\nCREATE TABLE t ({item}, b int, {key}) SOME OPTION COMMENT 'All';", "s.sql")
    assert [(column.name, column.required) for column in table.columns] == [("a", True), ("b", False)]
    assert (table.key, table.description) == (("b", "a"), "All")


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("CREATE TABLE u (c date) INHERITS (t)", [("a", "long", True), ("b", "string", False), ("c", "date", False)]),
        ("CREATE TABLE u (LIKE t INCLUDING ALL)", [("a", "long", True), ("b", "string", False)]),
        ("CREATE TABLE u LIKE t", [("a", "long", True), ("b", "string", False)]),
        ("ALTER TABLE t ALTER a DROP NOT NULL, ALTER b SET NOT NULL", [("a", "long", False), ("b", "string", True)]),
        ("ALTER TABLE t ALTER COLUMN b TYPE date USING b::date, DROP a", [("b", "date", False)]),
        ("ALTER TABLE t CHANGE a c date, MODIFY b int NOT NULL", [("c", "date", False), ("b", "long", True)]),
        ("ALTER TABLE t OWNER TO a, ADD KEY a (a), DROP INDEX b", [("a", "long", True), ("b", "string", False)]),
    ],
)
def test_columns_follow_later_statements(statement, expected):
    table = declared_tables(f"CREATE TABLE t (a int NOT NULL, b text); {statement};", "s.sql")[-1]
    assert [(column.name, column.type, column.required) for column in table.columns] == expected


def test_a_broken_statement_is_refused_with_its_line():
    with pytest.raises(UnreadableFile, match=r"s\.sql: line 2: .*never closed"):
        declared_tables("\nCREATE TABLE t (a INT,", "s.sql")


TYPES = "boolean long double date time timestamp timestamptz string binary decimal(20,3) list<timestamptz>"
PROSE = st.none() | st.text(min_size=1)
COLUMNS = st.builds(
    DeclaredColumn,
    st.text(min_size=1) | st.sampled_from(["it's", "key", "a--b"]),
    st.sampled_from([None, *TYPES.split(), "map<string, struct<a: long, order: list<timestamp>>>"]),
    st.booleans(),
    PROSE,
)


@given(st.text(min_size=1), st.lists(COLUMNS, min_size=1, unique_by=lambda column: column.name), PROSE)
def test_written_statements_read_back(name, columns, description):
    tables = [DeclaredTable(name, tuple(columns), (columns[-1].name,), description)]
    assert declared_tables(write_ddl(tables), "s.sql") == tables
