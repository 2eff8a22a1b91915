"""Reads one exchange with GitHub from each line of standard input, and prints each fault once."""

import json
import sys
from functools import cache
from urllib.parse import parse_qsl

from description import find_operation
from values import faults_in


def faults_in_query(query, known):
    given = parse_qsl(query, keep_blank_values=True)
    for name, text in given:
        if name not in known:
            yield f"query.{name} is not a parameter"
            continue
        each = [faults_in(value, known[name].annotation, f"query.{name}", False) for value in readings(text)]
        if all(each):
            yield from each[0]
    for name, field in known.items():
        if field.is_required and name not in dict(given):
            yield f"query.{name} is missing"


def readings(text):
    """Lists the values that a parameter may stand for, since a query has no types."""
    is_json = text.isdigit() or text in ("true", "false")
    values = [text, json.loads(text.lstrip("0") or "0")] if is_json else [text]
    return values + [[value] for value in values]


def faults_in_exchange(exchange, operation):
    request = exchange["request"]
    reply = exchange["reply"]
    is_accepted = exchange["status"] in range(200, 300)
    yield from faults_in_query(exchange["query"], operation.query)

    # Ringwall sends an empty object to learn whether its token may write, and nothing may come of it.
    if request == {}:
        if is_accepted:
            yield "an empty request was not refused"
    elif request is not None:
        if operation.request:
            yield from faults_in(request, operation.request, "request", needs_required=True)
        else:
            yield "the operation takes no body"

    # A scripted reply leaves out the fields that Ringwall does not read.
    if is_accepted and reply is not None:
        if operation.reply:
            yield from faults_in(reply, operation.reply, "reply", needs_required=False)
        else:
            yield "the operation's reply has no body"


def main():
    find = cache(find_operation)
    faults = set()
    for exchange in map(json.loads, sys.stdin):
        method = exchange["method"]
        path = exchange["path"]
        if operation := find(method, path):
            faults.update(f"{operation.title}: {fault}" for fault in faults_in_exchange(exchange, operation))
        else:
            faults.add(f"{method} {path}: there is no such operation")
    for fault in sorted(faults):
        print(fault)


main()
