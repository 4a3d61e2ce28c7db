"""Turn a flowsheet's paths, such as "CH4 > C1 > MIX1", into nodes and streams, and check how they join."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from faultsmith.errors import InputError
from faultsmith.flowsheet.description.catalogue import TYPES

SIDES = ("hot", "cold")
MANY_INLETS = ("mixer", "burner")


class Stream(NamedTuple):
    """A stream between two nodes, by name. `path` is the line of the file that it is on."""

    name: str
    source: str
    target: str
    port: str | None
    path: int


@dataclass
class Node:
    """A unit, or one side of an exchanger. `inlets` and `outlets` index the streams; the main outlet is first."""

    name: str
    unit: str
    type: str
    inlets: list[int] = field(default_factory=list)
    outlets: list[int] = field(default_factory=list)
    follows: list[str] = field(default_factory=list)  # the nodes whose heat it takes up or supplies
    sets_T: bool = False  # whether a set-point fixes its outlet's temperature


def connect(units: Mapping[str, dict[str, Any]], paths: Any) -> tuple[dict[str, Node], list[Stream]]:
    """Return the nodes by name, and the streams."""
    nodes = {
        node.name: node
        for name, unit in units.items()
        for node in (_sides(name, unit) if unit["type"] == "exchanger" else [_node(name, unit, units)])
    }
    if not isinstance(paths, list) or not paths:
        raise InputError("streams must be a list of paths, as in - CH4 > C1 > PROD")
    streams = [stream for index, path in enumerate(paths) for stream in _follow(path, index, nodes)]
    names = [stream.name.casefold() for stream in streams]
    for index, stream in sorted(enumerate(streams), key=lambda item: item[1].port is not None):
        nodes[stream.source].outlets.append(index)
        nodes[stream.target].inlets.append(index)
    for node in nodes.values():
        _check_joints(node, units[node.unit], streams)
    if twice := [stream.name for stream in streams if names.count(stream.name.casefold()) > 1]:
        raise InputError(f"two streams are called {twice[0]}")
    return nodes, streams


def flow_order(nodes: Mapping[str, Node], streams: list[Stream]) -> tuple[list[Node], list[int]]:
    """Return the nodes in an order to solve them in, and the streams that run against it: the recycles."""
    order: dict[str, Node] = {}
    while waiting := [node for node in nodes.values() if node.name not in order]:
        fed = [(node, [streams[inlet].source in order for inlet in node.inlets]) for node in waiting]
        ready = [node for node, known in fed if all(known)]
        # Wait for a partner's heat where that can be done, and open a recycle only where nothing else is left.
        choice = [node for node in ready if all(name in order for name in node.follows)] or ready
        choice = choice or [node for node, known in fed if any(known)]
        if not choice:
            raise InputError(f"no feed reaches {', '.join(node.name for node in waiting)}")
        order[choice[0].name] = choice[0]
    place = {name: index for index, name in enumerate(order)}
    return list(order.values()), [i for i, stream in enumerate(streams) if place[stream.source] >= place[stream.target]]


def _node(name: str, unit: dict[str, Any], units: Mapping[str, dict[str, Any]]) -> Node:
    for heated in unit.get("heats", []):
        if heated not in units or units[heated]["type"] not in ("reformer", "heater") or "T" not in units[heated]:
            raise InputError(f"{name} heats {heated}, which is not a heater or a reformer with a set T")
        if sum(heated in other.get("heats", []) for other in units.values()) > 1:
            raise InputError(f"more than one burner heats {heated}")
    return Node(name, name, unit["type"], follows=unit.get("heats", []), sets_T="T" in unit)


def _sides(name: str, unit: dict[str, Any]) -> list[Node]:
    leader, follower = (f"{name}.{side}" for side in (SIDES if "hot_T" in unit else SIDES[::-1]))
    return [Node(leader, name, "exchanger", sets_T=True), Node(follower, name, "exchanger", follows=[leader])]


def _follow(path: Any, index: int, nodes: Mapping[str, Node]) -> list[Stream]:
    """Read "A > B > C", or {NAME: "A > B"} for a stream with a name of its own."""
    given, text = next(iter(path.items())) if isinstance(path, Mapping) and len(path) == 1 else (None, path)
    stops = [stop.strip() for stop in re.split("-?>", str(text))]
    if not isinstance(text, str) or len(stops) < 2 or not all(stops):
        raise InputError(f"the stream {text!r} dangles; write it from one unit to another, as in A > B")
    if given is not None and len(stops) > 2:
        raise InputError(f"the name {given} stands for {len(stops) - 1} streams; name one at a time")
    found = []
    for (source, port), (target, _) in pairwise(_locate(stop, text, nodes) for stop in stops):
        ends = [name for name, kind in ((target, "outlet"), (source, "feed")) if nodes[name].type == kind]
        found.append(Stream(str(given or (ends or [f"{source}>{target}"])[0]), source, target, port, index))
    return found


def _locate(stop: str, path: str, nodes: Mapping[str, Node]) -> tuple[str, str | None]:
    name, _, port = stop.partition(".")
    if stop in nodes:
        return stop, None
    if f"{name}.hot" in nodes:
        raise InputError(f"{stop} in {path!r} must be a side of the exchanger: {name}.hot or {name}.cold")
    if name not in nodes:
        raise InputError(f"unknown unit {name} in {path!r}; list it under units")
    if port != TYPES[nodes[name].type].port:
        raise InputError(f"the {nodes[name].type} {name} has no outlet called {port!r}, as {path!r} has it")
    return name, port


def _check_joints(node: Node, unit: dict[str, Any], streams: list[Stream]) -> None:
    who, port = f"the {node.type} {node.name}", TYPES[node.type].port
    ways = {"in": [streams[i].name for i in node.inlets], "out": [streams[i].name for i in node.outlets]}
    main = [streams[i].name for i in node.outlets if not streams[i].port]
    for way, names, end, free in (("in", ways["in"], "feed", MANY_INLETS), ("out", main, "outlet", ("splitter",))):
        if node.type == end and names:
            raise InputError(f"{who} can have no stream going {way}, but has {names[0]}")
        if node.type != end and not names:
            others = ways["in"] + ways["out"]
            raise InputError(
                f"{who} has no stream going {way}" + f", so {others[0] if others else ''} dangles" * bool(others)
            )
        if len(names) > 1 and node.type not in free:
            hint = f"; the second is {node.name}.{port}" if port and way == "out" else f"; use a {free[0]}"
            raise InputError(f"{who} has {len(names)} streams going {way}, {' and '.join(names)}{hint}")
    if port and len(node.outlets) not in ((1, 2) if node.type == "shift" else (2,)):
        raise InputError(f"{who} needs one stream from {node.name}.{port}")
    if node.type == "splitter":
        keys = [share_key(streams[i]) for i in node.outlets]
        given = [key for key in unit if key != "type"]
        if len(set(keys)) < len(keys) or set(given) - set(keys) or len(given) != len(keys) - 1:
            raise InputError(f"{who} needs a share for all but one of {', '.join(keys)}")


def share_key(stream: Stream) -> str:
    """Return the name of the splitter's setting for this outlet."""
    return f"to_{stream.target.replace('.', '_')}"
