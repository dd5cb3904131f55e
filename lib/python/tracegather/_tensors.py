"""Finds, in PyTorch's execution trace, the earlier operators whose tensors each operator reads."""

import heapq
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ._kineto import CALL_ID, Event
from ._library import Kind


def read(path: Path) -> list[dict[str, Any]]:
    text = path.read_text(encoding="utf-8", errors="replace")
    # PyTorch does not escape the quotes in names. Names are not needed here, so they are removed.
    nameless = re.sub(r'("id": \d+,) "name": "(?s:.*?)", (?="ctrl_deps")', r"\1", text)
    nodes: list[dict[str, Any]] = json.loads(nameless, strict=False)["nodes"]
    return nodes


def _storages(value: object) -> Iterator[int]:
    """A tensor is [id, storage id, offset, elements, element size, device]. Views share their storage."""
    if not isinstance(value, list):
        return
    if len(value) == 6 and type(value[1]) is int and isinstance(value[5], str):
        if value[1]:
            yield value[1]
    else:
        for item in value:
            yield from _storages(item)


def describe_dependencies(events: list[Event], nodes: list[dict[str, Any]]) -> None:
    by_call = {a["value"]: node for node in nodes for a in node.get("attrs", []) if a["name"] == "rf_id"}
    operators = [e for e in events if e.kind == Kind.OPERATOR and e.args.get(CALL_ID) in by_call]
    writers: dict[int, int] = {}
    # An operator's results count from its end on, so that it is no input of the operators inside it.
    unfinished: list[tuple[int, int, list[int]]] = []
    for event in sorted(operators, key=lambda event: (event.start, -event.end)):
        while unfinished and unfinished[0][0] <= event.start:
            _, writer, written = heapq.heappop(unfinished)
            writers.update(dict.fromkeys(written, -writer))
        node = by_call[event.args[CALL_ID]]
        inputs = _storages(node["inputs"]["values"])
        event.args["et_id"] = node["id"]
        event.args["et_depends_on"] = sorted({writers[storage] for storage in inputs if storage in writers})
        heapq.heappush(unfinished, (event.end, -node["id"], list(_storages(node["outputs"]["values"]))))
