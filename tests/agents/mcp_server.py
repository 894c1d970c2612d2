"""A real MCP server: over stdio, or over streamable HTTP on the port given as an argument."""

import os
import sys
from pathlib import Path

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("shop", log_level="ERROR")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="who.is")
def get_identity(context: Context) -> dict:
    request = context.request_context.request
    return {
        "meta": dict(context.request_context.meta),
        "env": {name: value for name, value in os.environ.items() if value},
        "authorization": request and request.headers.get("authorization"),
        "pid": os.getpid(),
    }


@server.tool()
def refuse() -> str:
    raise ToolError("sold out")


@server.tool()
def photo(path: str) -> Image:
    return Image(path)


@server.tool()
def echo(file: str) -> str:
    return file


@server.tool()
def die(ledger: str) -> str:
    with Path(ledger).open("a") as ledger_file:
        ledger_file.write("ran\n")
    os._exit(1)


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
