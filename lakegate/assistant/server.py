"""Serves the tools over standard input and output."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from importlib.metadata import version
from threading import Lock
from typing import Annotated, Any
from urllib.parse import unquote

from mcp.server import MCPServer
from mcp.server.mcpserver import Context, ListRoots, Resolve
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ListRootsResult, ToolAnnotations

from lakegate.assistant.answers import Answer
from lakegate.assistant.tools import Tools
from lakegate.errors import LakegateError
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact


def _declared_roots(context: Context) -> ListRoots | ListRootsResult:
    capabilities = context.client_capabilities
    return ListRoots() if capabilities and capabilities.roots is not None else ListRootsResult(roots=[])


_Roots = Annotated[ListRootsResult, Resolve(_declared_roots)]
"""Asked of the client at each call, since its user may open another folder. The assistant cannot pass them."""


def _with_roots(tools: Tools, declared: ListRootsResult) -> Tools:
    folders = [unquote(root.uri.path) for root in declared.roots if root.uri.path and not root.uri.host]
    return replace(tools, access=replace(tools.access, roots=folders))


def build_server(tools: Tools, skill: str) -> MCPServer:
    workflow = skill.split("---\n", 2)[-1].strip()
    server = MCPServer("lakegate", instructions=workflow, version=version("lakegate"), log_level="WARNING")
    one_at_a_time = Lock()  # two tools may rewrite one contract

    def add(tool: Callable[..., Answer], annotations: ToolAnnotations) -> None:
        @wraps(tool)
        def guarded(roots: ListRootsResult | None = None, **arguments: Any) -> Answer:
            try:
                with one_at_a_time, explained():
                    answer: Answer = getattr(_with_roots(tools, roots) if roots else tools, tool.__name__)(**arguments)
                    return answer
            except LakegateError as error:
                raise ToolError(redact(str(error))) from None

        if tool in (tools.read_tabular, tools.check_ingestion_drift, tools.write_ingested_table):
            own = inspect.signature(tool)
            added = inspect.Parameter("roots", inspect.Parameter.KEYWORD_ONLY, annotation=_Roots)
            vars(guarded)["__signature__"] = own.replace(parameters=[*own.parameters.values(), added])
            guarded.__annotations__ = {**tool.__annotations__, "roots": _Roots}
        server.add_tool(guarded, description=" ".join((tool.__doc__ or "").split()), annotations=annotations)

    reading = (tools.read_tabular, tools.list_tables, tools.describe_table, tools.check_ingestion_drift)
    for tool in (*reading, tools.execute_sql, tools.history, tools.rejected_rows, tools.waiting_files):
        add(tool, ToolAnnotations(read_only_hint=True))
    for writing in (tools.write_ingested_table, tools.rollback, tools.settle_waiting_file):
        add(writing, ToolAnnotations(destructive_hint=True))
    add(tools.save_ingestion_skill, ToolAnnotations(destructive_hint=False))
    return server
