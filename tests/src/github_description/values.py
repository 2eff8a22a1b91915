"""Compares a JSON value with a type of the description."""

import ast
import json
from datetime import date, datetime

from description import find_model

PLAIN_TYPES = {"None": [type(None)], "bool": [bool], "int": [int], "float": [int, float], "str": [str]}
TIME_TYPES = {"_dt.date": date, "_dt.datetime": datetime}


def faults_in(value, annotation, place, needs_required):
    """Lists the faults of a value. If none of a union's types fits, they are those of the nearest."""
    candidates = []
    choices = choices_of(annotation)
    for choice in choices:
        faults = faults_within(value, choice, place, needs_required)
        if faults == []:
            return []
        if faults:
            candidates.append(faults)
    wanted = " or ".join(map(ast.unparse, choices))
    return min(candidates, key=len, default=[f"{place} is {json.dumps(value)[:60]}, not {wanted}"])


def choices_of(annotation):
    match annotation:
        case ast.Subscript(ast.Name("Union"), ast.Tuple(members)):
            return [choice for member in members for choice in choices_of(member)]
        case ast.Subscript(ast.Name("Annotated"), ast.Tuple([inner, *_])):
            return choices_of(inner)
        case ast.Subscript(ast.Name("Missing"), inner):
            return choices_of(inner)
    return [annotation]


def faults_within(value, choice, place, needs_required):
    """Lists the faults inside a list or an object, or returns None if the value has another type."""
    match choice:
        case ast.Subscript(ast.Name("list" | "UniqueList"), inner):
            if not isinstance(value, list):
                return None
            each = (faults_in(item, inner, f"{place}[]", needs_required) for item in value)
            return [fault for faults in each for fault in faults]
        case ast.Subscript(ast.Name("Literal"), members):
            members = members.elts if isinstance(members, ast.Tuple) else [members]
            allowed = [json.dumps(ast.literal_eval(member)) for member in members]
            return [] if json.dumps(value) in allowed else None
    name = ast.unparse(choice)
    if name == "Any":
        return []
    if name in PLAIN_TYPES:
        return [] if type(value) in PLAIN_TYPES[name] else None
    if name in TIME_TYPES:
        return [] if is_time(value, TIME_TYPES[name]) else None
    if not isinstance(value, dict):
        return None
    return faults_in_object(value, name, place, needs_required)


def faults_in_object(value, name, place, needs_required):
    model = find_model(name)
    faults = []
    for key, item in value.items():
        if key in model.fields:
            faults += faults_in(item, model.fields[key].annotation, f"{place}.{key}", needs_required)
        elif not model.is_open:
            faults.append(f"{place}.{key} is not a field of {name}")
    if needs_required:
        required = [key for key, field in model.fields.items() if field.is_required]
        faults += [f"{place}.{key} is missing" for key in required if key not in value]
    return faults


def is_time(value, kind):
    try:
        kind.fromisoformat(value)
    except (TypeError, ValueError):
        return False
    return True
