"""The SQL that a contract may run on a row: one expression, whose answer depends on that row alone."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from pydantic import AfterValidator

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Node = dict[str, Any]
OFFLINE = {"autoinstall_known_extensions": "false", "python_enable_replacements": "false"}

_OF_OTHER_ROWS = {"SUBQUERY", "STAR", "WINDOW", "POSITIONAL_REFERENCE", "PARAMETER"}
_MAKING_ROWS = {"unnest", "unlist"}
_SCHEMAS = ("main", "system", "pg_catalog")
# DuckDB calls these stable, as they are within one query. `hash` may differ between its versions.
_OF_THE_MOMENT = re.compile(
    r"now|today|(get_)?current_\w+|\w+_current|transaction_timestamp|version|hash|getvariable|getenv|in_search_path"
    r"|pg_\w+|json_serialize_\w+"
)
_CLOCK_WORDS = re.compile(r"current_(date|time|timestamp|user|role|catalog|schema)|localtime(stamp)?|session_user")


class Functions(NamedTuple):
    of_one_row: set[str]
    unstable: set[str]
    others: set[str]


def nodes_in(tree: object) -> Iterator[Node]:
    """The expressions in a tree that `json_serialize_sql` gave."""
    if isinstance(tree, dict) and "class" in tree:
        yield tree
    for branch in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from nodes_in(branch)


def bracketed(text: str) -> str:
    """On lines of their own, so that a comment at the end does not take the bracket."""
    return f"(\n{text}\n)"


@lru_cache(maxsize=4096)
def names_in(text: str) -> frozenset[str]:
    """The columns that an expression reads. Raises ValueError, with the remedy, for one that is not allowed."""
    # Parsed bare too, so its brackets match, and it cannot leave those that it is put in.
    if len(_parsed(f"SELECT {text}").get("select_list", ())) != 1:
        raise ValueError("write one SQL expression, and not several")
    tree = _parsed(f"SELECT {bracketed(text)}")
    for node in nodes_in(tree):
        if node["class"] in _OF_OTHER_ROWS:
            raise ValueError("it can read only the named columns of its own row, and no file, table or other row")
        if node["class"] == "FUNCTION":
            _require_allowed(node["function_name"].lower(), len(node["arguments"]))
    names = frozenset(_free_names(tree, frozenset()))
    for name in filter(_CLOCK_WORDS.fullmatch, names):
        raise _unstable(name)
    return names


def in_order(inputs: Mapping[str, frozenset[str]]) -> list[str]:
    """The computed columns, each after those that it reads. Raises CycleError."""
    needs = {name: sorted(others - {name}) for name, others in inputs.items()}
    return [name for name in TopologicalSorter(needs).static_order() if name in needs]


def _checked(text: str) -> str:
    names_in(text)
    return text


Expression = Annotated[str, AfterValidator(_checked)]


def _parsed(query: str) -> Node:
    with row_connection().cursor() as sql:
        answer = json.loads(sql.execute("SELECT json_serialize_sql(?::VARCHAR)", [query]).fetchall()[0][0])
    if answer["error"] or len(answer["statements"]) != 1:
        problem = answer.get("error_message", "it has several statements").splitlines()[0]
        raise ValueError(
            f'this is not one SQL expression ({problem}); correct it, and put all of it in "double quotes"'
        )
    node: Node = answer["statements"][0]["node"]
    return node


def _require_allowed(function: str, arguments: int) -> None:
    known = _functions()
    if function in known.unstable or (function == "age" and arguments < 2):
        raise _unstable(f"{function}()")
    if function in known.others:
        raise ValueError(f"{function}() reads a file or other rows, or makes rows; use a function of one row")
    if function not in known.of_one_row:
        raise ValueError(f"DuckDB has no function {function}(); correct its name")


def _unstable(what: str) -> ValueError:
    return ValueError(f"{what} may give another answer tomorrow, so the rows could not be made again; write a value")


def _free_names(tree: object, bound: frozenset[str]) -> Iterator[str]:
    """`bound` are the parameters of the lambdas around it."""
    node = tree if isinstance(tree, dict) else {}
    if node.get("class") == "LAMBDA" and node["syntax_type"] == "LAMBDA_KEYWORD":
        yield from _free_names(node["expr"], bound.union(_free_names(node["lhs"], frozenset())))
        return
    path = node.get("column_names", [])
    if node.get("class") == "FUNCTION" and node["schema"].lower() not in _SCHEMAS:
        path = node["qualified_name"]["path"][:-1]  # as in name.upper()
    yield from {name.lower() for name in path[:1]} - bound
    for branch in tree if isinstance(tree, list) else node.values():
        yield from _free_names(branch, bound)


@cache
def row_connection() -> "DuckDBPyConnection":
    """It has no tables and reaches no files. Each thread takes a cursor of it, and does the work itself."""
    import duckdb

    limits = {"enable_external_access": "false", "threads": "1", "memory_limit": "2GB", "temp_directory": ""}
    return duckdb.connect(config={**OFFLINE, **limits}).execute("SET GLOBAL TimeZone = 'UTC'")


@cache
def _functions() -> Functions:
    """A macro is what the functions in its definition are."""
    with row_connection().cursor() as sql:
        query = (
            "SELECT DISTINCT lower(function_name), function_type, stability, macro_definition FROM duckdb_functions()"
        )
        found = sql.execute(query).fetchall()
    of_one_row = {name for name, kind, _, _ in found if kind in ("scalar", "macro")}
    unstable = {name for name, _, stability, _ in found if stability == "VOLATILE" or _OF_THE_MOMENT.fullmatch(name)}
    unstable.remove("error")  # it only fails the row
    others = {name for name, *_ in found if name not in of_one_row} | _MAKING_ROWS
    for name, kind, _, definition in found:
        called = set(re.findall(r'(\w+)"?\(', definition.lower())) if kind == "macro" else set()
        if called & unstable or (kind == "macro" and _CLOCK_WORDS.search(definition.lower())):
            unstable.add(name)
        elif called & others or (kind == "macro" and "select " in definition.lower()):
            others.add(name)
    return Functions(of_one_row, unstable, others)
