"""An MCP server on standard input and output, with one tool."""

import json
import sys

RESULTS = {
    "initialize": {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": {"name": "own", "version": "1"}},
    "tools/list": {"tools": [{"name": "greet", "description": "Greets.", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "hello from the user's server"}]},
}

for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        known = request["method"] in RESULTS
        answer = {"result": RESULTS[request["method"]]} if known else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
