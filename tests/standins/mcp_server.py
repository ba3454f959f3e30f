"""An MCP server. Run this file for stdio, or put `answer` behind HTTP."""

import json
import os
import sys
import time

NUMBERS = {"a": {"type": "number"}, "b": {"type": "number"}}
TOOLS = {
    "add": ("Add two numbers.", NUMBERS),
    "environment": ("List the server's environment.", {}),
    "fail": ("Always fails.", {}),
    "hang": ("Never answers.", {}),
}


def answer(message):
    """The response to a JSON-RPC message, or None for a notification."""
    if "id" not in message:
        return None
    params, envelope = message.get("params", {}), {"jsonrpc": "2.0", "id": message["id"]}
    match message["method"]:
        case "initialize":
            info = {"name": "calculator", "version": "1"}
            offers = {"tools": {}, "resources": {}}
            result = {"protocolVersion": "2025-06-18", "capabilities": offers, "serverInfo": info}
            return envelope | {"result": result}
        case "resources/list":
            return envelope | {"result": {"resources": [{"uri": "calc://pi", "name": "pi"}]}}
        case "resources/read":
            return envelope | {"result": {"contents": [{"uri": params["uri"], "text": "3.14159"}]}}
        case "tools/list":
            return envelope | {"result": {"tools": [_declared(name) for name in TOOLS]}}
        case "tools/call":
            return envelope | {"result": _call(params["name"], params.get("arguments") or {})}
    return envelope | {"error": {"code": -32601, "message": "Method not found"}}


def _declared(name):
    description, properties = TOOLS[name]
    schema = {"type": "object", "properties": properties, "required": [*properties]}
    return {"name": name, "description": description, "inputSchema": schema}


def _call(name, arguments):
    if name == "hang":
        time.sleep(600)
    if name == "fail" or arguments.keys() != TOOLS[name][1].keys():
        text = f"The calculator cannot do {name} with {sorted(arguments)}"
        return {"content": [{"type": "text", "text": text}], "isError": True}
    text = f"sum={sum(arguments.values()):g}" if name == "add" else json.dumps(dict(os.environ))
    return {"content": [{"type": "text", "text": text}]}


if __name__ == "__main__":
    for line in sys.stdin:
        if response := answer(json.loads(line)):
            print(json.dumps(response), flush=True)
