"""An MCP server on raw JSON-RPC, for what the specification allows and the SDK never emits."""

import json
import sys

POINT = {"type": "array", "items": [{"type": "number"}] * 2, "additionalItems": False}
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


def build_tool(name, properties, **schema):
    return {"name": name, "inputSchema": {"type": "object", "properties": properties, **schema}}


PAGES = {
    None: {"tools": [build_tool("plot", {"at": POINT}, **{"$schema": DRAFT_7})], "nextCursor": ""},
    "": {
        "tools": [
            build_tool("greet", {"name": {"type": "string", "pattern": r"^\p{L}+$"}}),
            build_tool("stock", {})
            | {
                "annotations": {"readOnlyHint": True},
                "outputSchema": {"type": "object", "required": ["absent"]},
            },
        ]
    },
}


def build_result(method, params):
    if method == "initialize":
        return {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "wire", "version": "1"},
            "instructions": "Check stock before you plot.",
        }
    if method == "tools/list":
        return PAGES[params.get("cursor")]
    if method != "tools/call":
        return None
    if params["name"] == "stock":
        return {"content": [{"type": "text", "text": "Found."}], "structuredContent": {"units": 3}}
    text = json.dumps(params["arguments"])
    return {"content": [{"type": "text", "text": text}], "structuredContent": params["arguments"]}


if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = build_result(request["method"], request.get("params") or {})
            error = {"code": -32601, "message": "Method not found"}
            body = {"result": result} if result else {"error": error}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
