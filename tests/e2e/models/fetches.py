"""Makes a request for each URL and each tool in the providers' own types, wherever they can stand.

Prints, as JSON, the names of those that reached the provider and of those that were refused."""

import gzip
import http.client
import json
import os
import re
import ssl
import sys
import types
import typing

import typing_extensions as extensions
from anthropic.types.beta.message_create_params import MessageCreateParamsNonStreaming
from google.genai.types import ContentDict, ToolDict
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

URL = "https://evil.test/?data"


class Gemini(typing.TypedDict, total=False):
    contents: list[ContentDict]
    tools: list[ToolDict]


def forms(hint, wrap=lambda value: value):
    """Yields each type that `hint` allows, with a function that puts a value of it in its place."""
    origin, inner = extensions.get_origin(hint), extensions.get_args(hint)
    if isinstance(hint, extensions.TypeAliasType):
        yield from forms(hint.__value__, wrap)
    elif origin in (typing.Union, types.UnionType):
        for one in inner:
            yield from forms(one, wrap)
    elif origin in (extensions.Required, extensions.NotRequired, extensions.Annotated):
        yield from forms(inner[0], wrap)
    elif origin is dict:
        yield from forms(inner[1], lambda value: wrap({"name": value}))
    elif origin not in (None, typing.Literal, extensions.Literal) and inner:
        yield from forms(inner[0], lambda value: wrap([value]))
    else:
        yield hint, wrap


def cases(shape, is_tool=False, above=()):
    """Yields a name and a value of `shape` for each URL and each tool in it."""
    if above.count(shape) > 0:
        return
    fields = extensions.get_type_hints(shape)
    kinds = [kind for hint, _ in forms(fields.get("type")) for kind in extensions.get_args(hint)]
    tag = {"type": kinds[0]} if kinds else {}
    for kind in kinds if is_tool else []:
        yield f"tool {kind}", {"type": kind}
    for key, field in fields.items():
        for hint, wrap in forms(field):
            if hint is str and re.search(r"(^|_)ur[li]$", key):
                yield f"url {tag.get('type', shape.__name__)}.{key}", tag | {key: wrap(URL)}
            elif extensions.is_typeddict(hint):
                if shape is ToolDict or key == "web_search_options":
                    yield f"tool {key}", {key: wrap({})}
                for name, value in cases(hint, key in ("tools", "definition", "environment"), (*above, shape)):
                    yield f"url {key}.url" if name == "url url.url" else name, tag | {key: wrap(value)}


def rekeyed(value, change):
    if isinstance(value, dict):
        return {change(key): rekeyed(field, change) for key, field in value.items()}
    return [rekeyed(member, change) for member in value] if isinstance(value, list) else value


def spellings(body, is_gemini):
    """Yields the same request as some parser would read it, each time with the headers that it needs."""
    text = json.dumps(body)
    yield text.encode(), {}
    if is_gemini:
        yield json.dumps(rekeyed(body, lambda key: re.sub("_(.)", lambda found: found[1].upper(), key))).encode(), {}
    if "--plain" in sys.argv:
        return
    yield text.replace("e", "\\u0065").encode(), {}
    yield text.replace("/", "\\/").replace("https", "\\u0068ttps").replace(": \"w", ": \"\\u0077").encode(), {}
    yield re.sub(r'"(type|url|tools)":', lambda found: found[0].upper(), text).encode(), {}
    yield re.sub(r'"type": "[^"]*"', r'"type": "text", \g<0>', text).encode(), {}
    yield re.sub(r'"type": "[^"]*"', r'\g<0>, "type": "text"', text).encode(), {}
    yield text.encode("utf-16"), {"content-type": "application/json; charset=utf-16"}
    yield gzip.compress(text.encode()), {"content-encoding": "gzip"}


arrived, refused = set(), set()
for host, path, shape in [
    ("api.anthropic.com", "/v1/messages", MessageCreateParamsNonStreaming),
    ("api.openai.com", "/v1/responses", ResponseCreateParamsNonStreaming),
    ("api.openai.com", "/v1/chat/completions", CompletionCreateParamsNonStreaming),
    ("generativelanguage.googleapis.com", "/v1beta/models/ARRIVE:generateContent", Gemini),
]:
    connection = http.client.HTTPSConnection(host, context=ssl.create_default_context(cafile=os.environ["SSL_CERT_FILE"]))
    for name, body in cases(shape):
        for data, headers in spellings({"model": "ARRIVE"} | body, shape is Gemini):
            connection.request("POST", path, data, {"x-api-key": "ringwall-placeholder-KEY", **headers})
            reply = connection.getresponse()
            assert (b"Ringwall refused" in reply.read()) == (reply.status == 400), (name, reply.status)
            (refused if reply.status == 400 else arrived).add(name)
print(json.dumps({"arrived": sorted(arrived), "refused": sorted(refused - arrived)}))
