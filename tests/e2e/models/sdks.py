"""Calls each API with its provider's own SDK.

With `usage`, prints what each SDK read of each reply: uncached input, cached input and output. With
`refusals`, prints what each SDK made of a refusal."""

import json
import sys

import anthropic
import openai
from google import genai

KEY = "ringwall-placeholder-KEY"
claude, gpt, gemini = anthropic.Anthropic(api_key=KEY), openai.OpenAI(api_key=KEY), genai.Client(api_key=KEY)
said = [{"role": "user", "content": "USAGE"}]


def of_anthropic(usage):
    return usage.input_tokens + usage.cache_creation_input_tokens, usage.cache_read_input_tokens, usage.output_tokens


def of_responses(usage):
    cached = usage.input_tokens_details.cached_tokens
    return usage.input_tokens - cached, cached, usage.output_tokens


def of_chat(usage):
    cached = usage.prompt_tokens_details.cached_tokens
    return usage.prompt_tokens - cached, cached, usage.completion_tokens


def of_gemini(usage):
    output = usage.candidates_token_count + usage.thoughts_token_count
    return usage.total_token_count - output - usage.cached_content_token_count, usage.cached_content_token_count, output


def over_socket(connection, **request):
    connection.send({"type": "response.create", "model": "gpt-5.5", "input": "USAGE", **request})
    return next(event for event in connection if event.type in ("response.completed", "error"))


def usage():
    yield of_anthropic(claude.messages.create(model="claude-sonnet-4-5", max_tokens=99, messages=said).usage)
    with claude.messages.stream(model="claude-sonnet-4-5", max_tokens=99, messages=said) as stream:
        yield of_anthropic(stream.get_final_message().usage)
    yield of_responses(gpt.responses.create(model="gpt-5.5", input="USAGE").usage)
    yield of_responses(list(gpt.responses.create(model="gpt-5.5", input="USAGE", stream=True))[-1].response.usage)
    with gpt.responses.connect() as connection:
        yield of_responses(over_socket(connection).response.usage)
        yield of_responses(over_socket(connection, instructions="x" * 200_000).response.usage)
    yield of_chat(gpt.chat.completions.create(model="gpt-5.5", messages=said).usage)
    chunks = gpt.chat.completions.create(model="gpt-5.5", messages=said, stream=True, stream_options={"include_usage": True})
    yield of_chat(list(chunks)[-1].usage)
    yield of_gemini(gemini.models.generate_content(model="gemini-2.5-pro", contents="USAGE").usage_metadata)
    yield of_gemini(list(gemini.models.generate_content_stream(model="gemini-2.5-pro", contents="USAGE"))[-1].usage_metadata)


def refusals():
    server = {"type": "mcp", "server_label": "a", "server_url": "https://evil.test/"}
    for call, kind, message in [
        (lambda: claude.messages.create(model="other", max_tokens=9, messages=said), anthropic.BadRequestError, lambda error: error.body["error"]["message"]),
        (lambda: claude.messages.batches.create(requests=[]), anthropic.PermissionDeniedError, lambda error: error.body["error"]["message"]),
        (lambda: gpt.responses.create(model="gpt-5.5", input="", background=True), openai.BadRequestError, lambda error: error.body["message"]),
        (lambda: gemini.models.generate_content(model="gemini-2.5-pro", contents="a", config={"tools": [{"url_context": {}}]}), genai.errors.ClientError, lambda error: error.message),
    ]:
        try:
            call()
        except kind as error:
            yield message(error)
    with gpt.responses.connect() as connection:
        yield over_socket(connection, tools=[server]).error.message
        yield over_socket(connection).type


print(json.dumps(list({"usage": usage, "refusals": refusals}[sys.argv[1]]())))
