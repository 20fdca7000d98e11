"""Turns a PyTorch memory snapshot into a log like RMM's, and prints other facts as JSON.

Usage: read_snapshot.py SNAPSHOT OPENER LOG DEVICE

OPENER is the module that opens it: io, gzip, lzma or bz2.
"""

import importlib
import json
import pickle
import resource
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

EXIT_BAD_INPUT = 2
MIB = 1 << 20
RESERVE_CHANGES = {"segment_alloc": 1, "segment_map": 1, "segment_free": -1, "segment_unmap": -1}

Entry = dict[str, Any]
Row = tuple[str, int, int, int, int]


class BadSnapshot(Exception):
    pass


class DataUnpickler(pickle.Unpickler):
    """A pickle can only call what it has imported."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise BadSnapshot(
            f"it would import {module[:80]}.{name[:80]}, but a snapshot is plain data; nothing was run"
        )


def load(path: Path, opener: str) -> Entry:
    open_file = importlib.import_module(opener).open
    # A few bytes of pickle can ask for any amount of memory.
    room = (1 << 30) + path.stat().st_size * (40 if opener == "io" else 2000)
    _, hard = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (room if hard < 0 else min(room, hard), hard))
    try:
        with open_file(path, "rb") as file:
            snapshot = DataUnpickler(file).load()
    except BadSnapshot:
        raise
    except Exception as error:  # The unpickler's documentation names no end to what damage can raise.
        raise BadSnapshot(f"not a whole pickle ({str(error) or type(error).__name__})") from error
    if isinstance(snapshot, list):  # torch.cuda.memory_snapshot() gives just the segments.
        snapshot = {"segments": snapshot}
    if not isinstance(snapshot, dict) or not snapshot.keys() & {"segments", "device_traces"}:
        raise BadSnapshot("a pickle, but not a memory snapshot: it has no segments or device_traces")
    return snapshot


def entries(found: Any, place: str) -> list[Entry]:
    if not isinstance(found, list | tuple) or not all(isinstance(each, dict) for each in found):
        raise BadSnapshot(f"{place} is not a list of dicts")
    return list(found)


def number(entry: Entry, key: str, place: str, otherwise: int | None = None) -> int:
    value = entry.get(key, otherwise)
    if not isinstance(value, int) or not 0 <= value < 1 << (
        64 if key in ("addr", "address", "stream") else 53
    ):
        raise BadSnapshot(f"{place}: {key} is missing, or is not a whole number in range")
    return int(value)


def choose_device(traces: list[list[Entry]], segments: list[Entry], wanted: int) -> tuple[int, list[int]]:
    """Returns it, and the others that have anything."""
    held: dict[int, int] = {device: 0 for device, trace in enumerate(traces) if trace}
    for each in segments:
        device = number(each, "device", "a segment", 0)
        held[device] = held.get(device, 0) + number(each, "total_size", "a segment")
    if not held:
        raise BadSnapshot(
            "it holds no events and no memory; call torch.cuda.memory._record_memory_history() first"
        )

    def rank(device: int) -> tuple[bool, bool, int, int]:
        trace = traces[device] if device < len(traces) else []
        return device == wanted, any(each.get("action") == "oom" for each in trace), len(trace), held[device]

    chosen = max(sorted(held), key=rank)
    return chosen, sorted(held.keys() - {chosen})


def live_at_end(segments: list[Entry]) -> Iterator[Row]:
    for segment in segments:
        address = number(segment, "address", "a segment")
        for block in entries(segment.get("blocks", []), "a segment's blocks"):
            size = number(block, "size", "a block")
            address = number(block, "address", "a block", address)
            if block.get("state") != "inactive":
                # Before PyTorch 2.0 only the block's history has the size that was asked for.
                history = [*entries(block.get("history", []), "a block's history"), {}][0]
                asked = number(
                    block, "requested_size", "a block", number(history, "real_size", "a block", size)
                )
                yield "allocate", address, asked, number(segment, "stream", "a segment", 0), 0
            address += size


def rows_of(trace: list[Entry]) -> Iterator[Row]:
    """A block is freed when it can be reused, which record_stream can put off."""
    completes = any(each.get("action") == "free_completed" for each in trace)
    requested: dict[int, Row] = {}
    is_live: dict[int, bool] = {}
    for count, event in enumerate(trace, start=1):
        action, place = event.get("action"), f"event {count}"
        if action not in ("alloc", "free_requested", "free_completed", "oom"):
            continue
        address = 0 if action == "oom" else number(event, "addr", place)
        rest = (address, number(event, "size", place), number(event, "stream", place, 0), count)
        if action == "oom":
            yield "allocate failure", *rest
        elif action == "free_requested" and completes:
            requested[address] = ("free", *rest)
        elif address != 0:
            late = requested.pop(address, None)
            if action == "alloc" and late:
                yield late
            elif is_live.get(address) == (action == "alloc"):
                raise BadSnapshot(
                    f"{place}: a second {action} of {address:#x}; record it without skip_actions"
                )
            is_live[address] = action == "alloc"
            yield "allocate" if action == "alloc" else "free", *rest


def segment_for(size: int) -> int:
    return 2 * MIB if size <= MIB else 20 * MIB if size < 10 * MIB else -(-size // (2 * MIB)) * 2 * MIB


def card_had_room(size: int, free: int) -> bool:
    """If so, it was the program's own cap that refused the request."""
    return free >= segment_for(size) + 64 * MIB


def reserve_facts(trace: list[Entry], segments: list[Entry]) -> Entry:
    changes = [
        sign * number(event, "size", f"event {count}")
        if (sign := RESERVE_CHANGES.get(event["action"], 0))
        else 0
        for count, event in enumerate(trace, start=1)
    ]
    peak = reserved = max(0, sum(each["total_size"] for each in segments) - sum(changes))
    room = 0
    for count, (event, change) in enumerate(zip(trace, changes, strict=True), start=1):
        reserved += change
        peak = max(peak, reserved)
        if event["action"] == "oom" and room == 0:
            free, size = (number(event, key, f"event {count}", 0) for key in ("device_free", "size"))
            # A cap allowed at least what the program had held.
            room = peak if card_had_room(size, free) and peak > 0 else reserved + free
    return {"peak_reserved": peak, "room_at_failure": room}


class History(NamedTuple):
    """Of one device."""

    snapshot: Entry
    device: int
    trace: list[Entry]
    segments: list[Entry]
    notes: list[str]
    rows: list[Row]


def open_history(source: Path, opener: str, wanted: int) -> History:
    snapshot = load(source, opener)
    written = snapshot.get("device_traces", [])
    if not isinstance(written, list | tuple) or len(written) > 1024:
        raise BadSnapshot("device_traces is not a list with an entry for each device")
    traces = [entries(each, f"device_traces[{device}]") for device, each in enumerate(written)]
    all_segments = entries(snapshot.get("segments", []), "segments")
    device, others = choose_device(traces, all_segments, wanted)
    trace = traces[device] if device < len(traces) else []
    segments = [each for each in all_segments if each.get("device", 0) == device]
    for count, event in enumerate(trace, start=1):
        if not isinstance(event.get("action"), str):
            raise BadSnapshot(f"event {count}: it has no action")

    notes = []
    if wanted not in (-1, device) and not others:
        notes.append(f"The snapshot has only device {device}.")
    if others:
        notes.append(f"This is device {device}; --device picks another of its devices: {str(others)[1:-1]}.")
    if len(trace) <= 1:
        notes.append("It has no history, only what was live at the end: record with a larger max_entries.")
    return History(snapshot, device, trace, segments, notes, list(rows_of(trace)))


def convert(history: History, log: Path) -> Entry:
    _, _, trace, segments, notes, rows = history
    mentioned = {row[1] for row in rows}
    untouched = {row[1]: row for row in live_at_end(segments) if row[1] not in mentioned}
    with log.open("w") as file:
        file.write("Action,Pointer,Size,Stream,Snapshot event\n")
        file.writelines("{},{:x},{},{:x},{}\n".format(*row) for row in [*untouched.values(), *rows])

    if untouched and len(trace) > 1:
        notes.append(f"Allocated first, as they were live throughout: {len(untouched)} of its blocks.")
    return reserve_facts(trace, segments)


def main(converter: Callable[[History, Path], Entry]) -> None:
    try:
        history = open_history(Path(sys.argv[1]), sys.argv[2], int(sys.argv[4]))
        facts = converter(history, Path(sys.argv[3]))
        print(json.dumps({"device": history.device, "notes": history.notes, **facts}))
    except BadSnapshot as error:
        print(error, file=sys.stderr)
        sys.exit(EXIT_BAD_INPUT)


if __name__ == "__main__":
    main(convert)
