"""Plays the three providers, over HTTP and WebSocket, and prints a line of JSON for each arrival.

It takes any credential that is a line of the file `keys`. A word in a request chooses what it does."""

import asyncio
import itertools
import json
import os
import ssl

from aiohttp import web

ids = itertools.count(1)
turns = {}


def tell(**fields):
    print(json.dumps(fields), flush=True)


def claude_blocks(request, text):
    """Has Claude Code read an image, search, start a subagent, write a file, and compact."""
    said = [{"type": "text", "text": "The task is done."}]
    if any(tool.get("type", "").startswith("web_search") for tool in request.get("tools", [])):
        tell(saw="search")
        found = {"type": "web_search_result", "url": "https://found.test/", "title": "Found", "encrypted_content": "eA=="}
        return [{"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "news"}},
                {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [found]}, *said], 100
    if "detailed summary" in json.dumps(request["messages"][-2:]):
        tell(saw="compaction")
        return [{"type": "text", "text": "<summary>EVERYTHING so far went well.</summary>"}], 100
    if "EVERYTHING" not in text and "SUBTASK" in text:
        tell(saw="subagent")
    if "EVERYTHING" not in text and "LOOP" not in text:
        return said, 100
    calls = [("Read", {"file_path": "/workspace/dot.png"}), ("WebSearch", {"query": "news"}),
             ("Agent", {"description": "Help", "prompt": "SUBTASK", "subagent_type": "general-purpose"}),
             ("Bash", {"command": "true"}), ("Bash", {"command": "echo hello > hello.txt"})]
    turn = turns["claude"] = 3 if "LOOP" in text else turns.get("claude", -1) + 1
    if turn >= len(calls):
        return said, 100
    name, arguments = calls[turn]
    return [{"type": "tool_use", "id": f"toolu_{next(ids)}", "name": name, "input": arguments}], 990_000 if turn == 3 else 100


def messages(request, text):
    blocks, tokens = claude_blocks(request, text)
    first = {"input_tokens": tokens, "output_tokens": 1}
    last = {"output_tokens": request["max_tokens"] if "ALL" in text.split('"') else 20}
    if "USAGE" in text:
        first |= {"cache_read_input_tokens": 3000, "cache_creation_input_tokens": 500,
                  "cache_creation": {"ephemeral_5m_input_tokens": 200, "ephemeral_1h_input_tokens": 300}}
        last |= {"input_tokens": 140, "cache_creation_input_tokens": 500, "server_tool_use": {"web_search_requests": 2, "web_fetch_requests": 0}}
    usage = first | last
    tell(tokens=sum(count for count in usage.values() if isinstance(count, int)))
    message = {"id": f"msg_{next(ids)}", "type": "message", "role": "assistant", "model": request["model"]}
    stop = {"stop_reason": "tool_use" if blocks[0]["type"] == "tool_use" else "end_turn"}
    events = [{"type": "message_start", "message": message | {"content": [], "usage": first}}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        start, deltas = block, []
        if "text" in block:
            start, deltas = block | {"text": ""}, [{"type": "text_delta", "text": block["text"]}]
        elif "input" in block:
            start, deltas = block | {"input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": stop, "usage": last}, {"type": "message_stop"}]
    return events, message | stop | {"content": blocks, "usage": usage}


def codex_item(request, text):
    """Has Codex do the same. Over a WebSocket it sends only what is new, so each thread is followed."""
    said = {"type": "message", "role": "assistant", "id": "msg_1", "content": [{"type": "output_text", "text": "The task is done."}]}
    thread = request.get("client_metadata", {}).get("thread_id")
    if "compaction_trigger" in text:
        tell(saw="compaction")
        return {"type": "compaction", "encrypted_content": "eA=="}, 100
    if thread not in turns and "SUBTASK" in text:
        tell(saw="subagent")
        turns[thread] = iter([])

    def call(name, arguments, **more):
        return {"type": "function_call", "name": name, "arguments": json.dumps(arguments), **more}

    write = call("exec_command", {"cmd": "echo hello > hello.txt"})
    if "LOOP" in text:
        turns[thread] = itertools.repeat(write)
    elif "WRITE" in text:
        turns.setdefault(thread, iter([write]))
    elif "EVERYTHING" in text:
        turns.setdefault(thread, iter([
            call("view_image", {"path": "dot.png"}),
            {"type": "custom_tool_call", "name": "exec", "input": "text(await tools.web__run({search_query: [{q: 'news'}]}))"},
            call("spawn_agent", {"task_name": "help", "message": "SUBTASK"}, namespace="collaboration"),
            call("wait_agent", {}, namespace="collaboration"), call("exec_command", {"cmd": "true"}), write]))
    item = next(turns.get(thread, iter([])), None)
    return (item | {"call_id": f"call_{next(ids)}"}, 900_000 if '"true"' in item.get("arguments", "") else 100) if item else (said, 100)


def responses(request, text):
    item, tokens = (None, 0) if request.get("generate") is False else codex_item(request, text)
    cached, output = (60 if "USAGE" in text else 0), 20 if item else 0
    usage = {"input_tokens": tokens, "output_tokens": output, "total_tokens": tokens + output,
             "input_tokens_details": {"cached_tokens": cached}, "output_tokens_details": {"reasoning_tokens": 0}}
    tell(tokens=tokens + output)
    response = {"id": f"resp_{next(ids)}", "object": "response", "output": [], "usage": None}
    whole = response | {"output": [item] if item else [], "usage": usage}
    done = [{"type": "response.output_item.done", "output_index": 0, "item": item}] if item else []
    return [{"type": "response.created", "response": response}, *done, {"type": "response.completed", "response": whole}], whole


def chat(request, _):
    usage = {"prompt_tokens": 90, "completion_tokens": 33, "total_tokens": 123, "prompt_tokens_details": {"cached_tokens": 64}}
    head = {"id": "c1", "object": "chat.completion.chunk", "created": 1, "model": request["model"]}
    said = {"role": "assistant", "content": '"usage": {"completion_tokens": 1}\n\ndata: [DONE]\n\n'}
    events = [head | {"choices": [{"index": 0, "delta": said, "finish_reason": "stop"}], "usage": None}]
    events += [head | {"choices": [], "usage": usage}] if request.get("stream_options") else []
    return [*events, "[DONE]"], head | {"choices": [{"index": 0, "message": said, "finish_reason": "stop"}], "usage": usage}


def gemini(*_):
    def chunk(**usage):
        return {"candidates": [{"content": {"role": "model", "parts": [{"text": "Grüße"}]}}], "usageMetadata": usage}

    last = chunk(promptTokenCount=80, cachedContentTokenCount=50, toolUsePromptTokenCount=7,
                 candidatesTokenCount=11, thoughtsTokenCount=40, totalTokenCount=138)
    return [chunk(promptTokenCount=80, totalTokenCount=80), last], last


def answer(path, text):
    if '"input_image"' in text or '"image/png"' in text:
        tell(saw="image")
    api = messages if path.endswith("/messages") else responses if path.endswith("/responses") else chat if "chat" in path else gemini
    return api(json.loads(text), text)


async def socket(request):
    stream = web.WebSocketResponse(max_msg_size=0)
    await stream.prepare(request)
    async for message in stream:
        tell(path="message")
        events, _ = answer(request.path, message.data)
        for event in events[:-1] if "HANG" in message.data else events:
            await stream.send_json(event)
    return stream


async def serve(request):
    sent = [request.headers.get(name) for name in ("x-api-key", "x-goog-api-key", "authorization")]
    key = next((key.removeprefix("Bearer ") for key in sent if key), None)
    text = (await request.read()).decode(errors="replace")
    tell(host=request.host, path=request.path, key=key, headers=[name.lower() for name in request.headers])
    if "upload_id" in request.query:
        tell(uploaded=[request.query["upload_id"], text])
        return web.json_response({"file": {"name": "files/1"}}, headers={"x-goog-upload-status": "final"})
    if key not in open("keys").read().split():
        return web.json_response({"error": {"message": "a bad key"}}, status=401)
    if request.path.startswith("/upload/"):
        session = f"https://{request.host}{request.path}?{request.query.get('echo', '')}&upload_id=session-{next(ids)}"
        return web.json_response({}, headers={"location" if "uploadType" in request.query else "x-goog-upload-url": session})
    if "Upgrade" in request.headers:
        return await socket(request)
    if request.path.endswith("/accounts/check"):
        routing = {"workspace_backend_origin": "NO_CONSTRAINT", "account_routing_override": "NO_CONSTRAINT"}
        return web.json_response({"accounts": [{"id": request.headers["chatgpt-account-id"], **routing}]})
    if request.path.endswith("/alpha/search"):
        tell(saw="search")
        return web.json_response({"output": "Found."})
    if "ARRIVE" in text or not request.path.endswith(("/messages", "/responses", "/completions", "Content")):
        return web.json_response({"models": []}, status=200 if "ARRIVE" in text or "models" in request.path else 404)
    events, whole = answer(request.path, text)
    await asyncio.sleep(0.2 if "SLOW" in text else 0)
    if not json.loads(text).get("stream") and "stream" not in request.path:
        return web.json_response(whole)
    reply = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await reply.prepare(request)
    for event in events[:-2] if "HANG" in text else events:
        name = f"event: {event['type']}\r\n" if "type" in event else ""
        data = f"{name}data: {event if event == '[DONE]' else json.dumps(event, ensure_ascii=False)}\r\n\r\n".encode()
        for start in range(0, len(data), 61):
            await reply.write(data[start:start + 61])
    await asyncio.sleep(600 if "HANG" in text else 0)
    return reply


application = web.Application(client_max_size=1 << 26)
application.router.add_route("*", "/{path:.*}", serve)
tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("cert.pem", "key.pem")
web.run_app(application, host=os.environ["ADDRESS"], port=443, ssl_context=tls, print=None)
