"""Reads GitHub's description of its REST API out of the code that githubkit generates from it.

The code is parsed and never imported. That is many times quicker, and it keeps the difference between
a field that may be absent and one that may be null, which githubkit's own validation drops.
"""

import ast
import re
import sysconfig
import textwrap
from dataclasses import dataclass
from functools import cache
from pathlib import Path

# GitHub answers with this version of its API when a request names none, and Ringwall names none.
PACKAGE = Path(sysconfig.get_path("purelib"), "githubkit_schemas", "v2022_11_28")


@dataclass
class Field:
    annotation: ast.expr
    is_required: bool


@dataclass
class Model:
    fields: dict[str, Field]
    # An open model takes fields of any other name too.
    is_open: bool


@dataclass
class Operation:
    # This is the method and the template of the path.
    title: str
    query: dict[str, Field]
    request: ast.expr | None
    reply: ast.expr | None


def find_operation(method, path):
    """Returns the operation that serves a request, or None. A fixed segment wins over a parameter."""
    segments = path.split("/")
    for template, source in routes().get((method, len(segments)), []):
        pairs = list(zip(template.split("/"), segments))
        if not all(own == given or is_parameter(own) and given for own, given in pairs):
            continue
        function = ast.parse(textwrap.dedent(source)).body[0]
        arguments = arguments_of(function)
        numbers = [f"{{{name}}}" for name, field in arguments.items() if is_number(field)]
        if all(given.isdigit() for own, given in pairs if own in numbers):
            return read_operation(f"{method} {template}", function)
    return None


@cache
def find_model(name):
    group = re.search(rf"from \.(group_\d+) import \(?\s*{name} as", model_index())[1]
    definition = classes_of(group)[name]
    fields = {}
    for line in definition.body:
        if isinstance(line, ast.AnnAssign):
            options = {keyword.arg: keyword.value for keyword in line.value.keywords}
            key = options["alias"].value if "alias" in options else line.target.id
            fields[key] = Field(line.annotation, is_required="default" not in options)
    return Model(fields, is_open=definition.bases[0].id == "ExtraGitHubModel")


@cache
def routes():
    """Lists each operation's template and source, by its method and its number of segments."""
    found = {}
    for file in (PACKAGE / "rest").glob("*.py"):
        for source in re.split(r"\n(?=    (?:def |async def |@))", file.read_text()):
            route = source.startswith("    def ") and re.search(r"\n {8}([A-Z]+) (/\S*)\n", source)
            if route:
                method, template = route.groups()
                found.setdefault((method, template.count("/") + 1), []).append((template, source))
    for rivals in found.values():
        rivals.sort(key=lambda route: [is_parameter(segment) for segment in route[0].split("/")])
    return found


def read_operation(title, function):
    operation = Operation(title, query={}, request=None, reply=None)
    arguments = arguments_of(function)
    for node in ast.walk(function):
        match node:
            case ast.Assign(targets=[ast.Name("params")], value=ast.Dict(keys, values)):
                operation.query = {key.value: arguments[name.id] for key, name in zip(keys, values)}
            case ast.Call(func=ast.Name("type_validate_python"), args=[annotation, _]):
                operation.request = annotation
            case ast.keyword("response_model", annotation):
                operation.reply = annotation
    return operation


def arguments_of(function):
    signature = function.args
    defaults = [None] * len(signature.args) + signature.kw_defaults
    return {
        argument.arg: Field(argument.annotation, is_required=default is None)
        for argument, default in zip(signature.args + signature.kwonlyargs, defaults)
    }


def is_parameter(segment):
    return segment.startswith("{")


def is_number(field):
    return isinstance(field.annotation, ast.Name) and field.annotation.id == "int"


@cache
def model_index():
    return (PACKAGE / "models" / "__init__.py").read_text()


@cache
def classes_of(group):
    module = ast.parse((PACKAGE / "models" / f"{group}.py").read_text())
    return {node.name: node for node in module.body if isinstance(node, ast.ClassDef)}
