"""Serves the tools over standard input and output."""

from collections.abc import Callable
from functools import wraps
from importlib.metadata import version
from threading import Lock
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

from lakegate.assistant.answers import Answer
from lakegate.assistant.tools import Tools
from lakegate.errors import LakegateError
from lakegate.lake.failures import explained
from lakegate.lake.secrets import redact


def build_server(tools: Tools, skill: str) -> MCPServer:
    workflow = skill.split("---\n", 2)[-1].strip()
    server = MCPServer("lakegate", instructions=workflow, version=version("lakegate"), log_level="WARNING")
    one_at_a_time = Lock()  # two tools may rewrite one contract

    def add(tool: Callable[..., Answer], annotations: ToolAnnotations) -> None:
        @wraps(tool)
        def guarded(**arguments: Any) -> Answer:
            try:
                with one_at_a_time, explained():
                    return tool(**arguments)
            except LakegateError as error:
                raise ToolError(redact(str(error))) from None

        server.add_tool(guarded, description=" ".join((tool.__doc__ or "").split()), annotations=annotations)

    reading = (tools.read_tabular, tools.list_tables, tools.describe_table, tools.check_ingestion_drift)
    for tool in (*reading, tools.execute_sql, tools.history, tools.rejected_rows):
        add(tool, ToolAnnotations(read_only_hint=True))
    for tool in (tools.write_ingested_table, tools.rollback):
        add(tool, ToolAnnotations(destructive_hint=True))
    add(tools.save_ingestion_skill, ToolAnnotations(destructive_hint=False))
    return server
