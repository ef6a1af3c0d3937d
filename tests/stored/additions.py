"""What a later surface takes away from a released one. Anything may be added."""

import re

_PROSE = {"description", "summary", "title", "example", "examples", "info", "tags"}
_UPPER = {"maximum", "exclusiveMaximum", "maxLength", "maxItems"}
_LOWER = {"minimum", "exclusiveMinimum", "minLength", "minItems"}
_NARROWING = {"pattern", "enum", "const", *_UPPER, *_LOWER}


def lost_values(released, now, where=""):
    """Objects may gain keys, and all else stays as it was."""
    if isinstance(released, dict) and isinstance(now, dict):
        for key, value in released.items():
            yield from lost_values(value, now.get(key, "absent"), f"{where}/{key}")
    elif isinstance(released, list) and isinstance(now, list) and len(released) == len(now):
        yield from lost_values(dict(enumerate(released)), dict(enumerate(now)), where)
    elif released != now:
        yield f"{where}: was {released!r:.80}, is {now!r:.80}"


def lost_in_openapi(released, now):
    schemas = released["components"]["schemas"]
    bodies = [op.get("requestBody") for ops in released["paths"].values() for op in ops.values()]
    sent, names = set(), _references(bodies)
    while names := names - sent:
        sent |= names
        names = _references([schemas[name] for name in names])
    yield from _lost_in_schema(released["paths"], now["paths"], "paths", is_sent=True)
    for name, schema in schemas.items():
        later = now["components"]["schemas"].get(name)
        yield from _lost_in_schema(schema, later, name, name in sent)


def _references(part):
    return set(re.findall(r"#/components/schemas/([\w-]+)", str(part)))


def _lost_in_schema(released, now, where, is_sent):
    if not (isinstance(released, dict) and isinstance(now, dict)):
        yield from lost_values(released, now, where)
        return
    if "anyOf" in now and "anyOf" not in released:  # it takes further types
        shared = {key: value for key, value in now.items() if key != "anyOf"}
        if all(any(_lost_in_schema(released, shared | each, "", is_sent)) for each in now["anyOf"]):
            yield f"{where}: its type is gone"
        return
    if is_sent:
        yield from (f"{where}: new {key}" for key in now.keys() - released.keys() & _NARROWING)
    for key in released.keys() - _PROSE:
        yield from _lost_in_keyword(key, released[key], now.get(key), f"{where}/{key}", is_sent)
    if is_sent and (demanded := _demanded(now) - _demanded(released)):
        yield f"{where}: demands {sorted(demanded)}"


def _lost_in_keyword(key, released, now, where, is_sent):
    if key == "properties":  # where a name such as `summary` is no prose
        for name, field in released.items():
            yield from _lost_in_schema(field, (now or {}).get(name), f"{where}/{name}", is_sent)
    elif key in _UPPER | _LOWER:
        if now is not None and (now < released if key in _UPPER else now > released):
            yield f"{where}: was {released}, is {now}"
    elif key == "required" and is_sent:
        return
    elif isinstance(released, list) and key != "default":
        for member in released:
            if all(any(_lost_in_schema(member, each, "", is_sent)) for each in now or ()):
                yield f"{where}: lacks {member!r:.80}"
    else:
        yield from _lost_in_schema(released, now, where, is_sent)


def _demanded(part):
    required = part.get("required") or []
    parameters = [p["name"] for p in part.get("parameters", ()) if p.get("required")]
    return {*(["itself"] if required is True else required), *parameters}


def lost_in_command(released, now):
    flags = re.compile(r"(?<![\w-])--?[a-z][\w-]*")
    for flag in set(flags.findall(released["help"])) - set(flags.findall(now["help"])):
        yield f"its help lacks {flag}"
    (before, old_flags), (after, new_flags) = _parameters(released), _parameters(now)
    if before != after[: len(before)]:
        yield "its arguments have changed"
    yield from lost_values(old_flags, new_flags)
    added = [*after[len(before) :], *(p for flag, p in new_flags.items() if flag not in old_flags)]
    yield from (f"it demands {p}" for p in added if p["required"])


def _parameters(command):
    """Arguments by their place, and options by each of their flags."""
    arguments, options = [], {}
    for parameter in command["parameters"]:
        flags = parameter["opts"] + parameter["secondary_opts"]
        facts = {key: value for key, value in parameter.items() if not key.endswith("opts")}
        if flags[0].startswith("-"):
            options |= dict.fromkeys(flags, facts)
        else:
            arguments.append(facts)
    return arguments, options


def lost_in_class(released, now):
    yield from (f"it is no {base}" for base in released["bases"] if base not in now["bases"])
    yield from lost_values(released["constants"], now["constants"])
    for name, before in released["methods"].items():
        after = now["methods"].get(name)
        if after is None or not _takes_the_same_calls(before, after):
            yield f"{name}: was {before}, is {after}"


def _takes_the_same_calls(before, after):
    """A parameter that had to be given may now have a default."""
    demanded = {p["name"]: p["default"] for p in before if "_empty" in p["default"]}
    after = [p | {"default": demanded.get(p["name"], p["default"])} for p in after]
    placed = [p for p in before if p["kind"].startswith("POSITIONAL")]
    added = [p for p in after if p not in before and not p["kind"].startswith("VAR")]
    return (
        after[: len(placed)] == placed
        and all(p in after for p in before)
        and not any("_empty" in p["default"] for p in added)
    )
