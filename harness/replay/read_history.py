"""Turns a PyTorch memory snapshot into steps for the model of its own allocator, and prints the rest as JSON.

Usage: read_history.py SNAPSHOT OPENER STEPS DEVICE

STEPS gets the recorded_step rows of allocator_history.hpp. A lane is one stream within one pool.
"""

import sys
from array import array
from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent))
from read_snapshot import (
    MIB,
    RESERVE_CHANGES,
    BadSnapshot,
    Entry,
    History,
    card_had_room,
    entries,
    main,
    number,
    reserve_facts,
    segment_for,
)

ALLOC, FREE, TRIM = 0, 1, 6
ROW = 9
MOST_LANES = 1024
NO_POOL = (0, 0)


def pool_of(entry: Entry, key: str) -> tuple[int, ...]:
    found = entry.get(key)
    is_pair = isinstance(found, list | tuple) and all(isinstance(each, int) for each in found)
    return tuple(found or NO_POOL) if is_pair else NO_POOL


def conf_of(history: History) -> str:
    told: Any = history.snapshot.get("allocator_settings")
    told = told if isinstance(told, dict) else {}
    parts = []
    if any(each["action"] == "segment_map" for each in history.trace) or any(
        each.get("is_expandable") for each in history.segments
    ):
        parts.append("expandable_segments:True")
    if isinstance(split := told.get("max_split_size"), int) and 0 < split < 1 << 50:
        parts.append(f"max_split_size_mb:{split // MIB}")
    if isinstance(share := told.get("garbage_collection_threshold"), float) and share > 0:
        parts.append(f"garbage_collection_threshold:{share:g}")
    if isinstance(divisions := told.get("roundup_power2_divisions"), dict) and any(divisions.values()):
        listed = ",".join(f"{key}:{value}" for key, value in divisions.items())
        values = list(divisions.values())
        is_one_for_all = values.count(values[0]) == len(values)
        parts.append(f"roundup_power2_divisions:{values[0] if is_one_for_all else f'[{listed}]'}")
    text = str(told.get("PYTORCH_CUDA_ALLOC_CONF") or told.get("PYTORCH_ALLOC_CONF") or "").replace(" ", "")
    parts += [
        each for each in text.split(",") if each.startswith(("large_segment_size_mb:", "max_non_split_"))
    ]
    return ",".join(parts) or "default"


@dataclass
class Room:
    """What its refusals show of the memory that it could have."""

    least: int = 0
    below: int = 0
    card: int = 0
    fatal: int = 0  # The event of a failure that it did not get past.
    trims: list[int] = field(default_factory=list)  # The events at which the program emptied the cache.
    survived: int = 0


def frames_say_retry(first: Entry, request: Entry) -> bool:
    """What a retry releases has the stack of the request."""
    return bool(first.get("frames")) and first["frames"] == request.get("frames")


def room_of(trace: list[Entry], reserved: int) -> Room:
    room, bursts = Room(reserved), []
    burst: tuple[int, int] | None = None  # Its first event, and the reserve before it.
    grown_from: int | None = None
    for count, event in enumerate(trace, start=1):
        action = event["action"]
        size = number(event, "size", f"event {count}", 0)
        if RESERVE_CHANGES.get(action, 0) < 0 and burst is None:
            burst = count, reserved
        if RESERVE_CHANGES.get(action, 0) > 0 and grown_from is None:
            grown_from = reserved
        reserved += RESERVE_CHANGES.get(action, 0) * size
        if action == "oom":
            free = number(event, "device_free", f"event {count}", 0)
            room.below = min(room.below or 1 << 62, reserved + segment_for(size))
            room.card = 0 if card_had_room(size, free) else min(reserved + free, room.below - 1)
            room.fatal, room.survived = count, room.survived + 1
            bursts.append((count, 0, False))
        elif action == "alloc":
            room.least = max(room.least, reserved)
            if burst:
                wanted = burst[1] + segment_for(size) if grown_from is not None else 0
                bursts.append((burst[0], wanted, frames_say_retry(trace[burst[0] - 1], event)))
        if action in ("oom", "alloc"):
            burst = grown_from = None
    bursts += [(burst[0], 0, False)] if burst else []

    later = (
        sum(each["size"] for each in trace[room.fatal :] if each["action"] == "alloc") if room.fatal else 0
    )
    room.fatal = room.fatal if room.fatal and later < trace[room.fatal - 1]["size"] / 4 else 0
    room.survived -= room.fatal > 0
    has_failed = room.below > 0
    for count, wanted, has_its_stack in bursts:
        if wanted > max(room.least, room.card) and (has_its_stack or has_failed):
            room.below = min(room.below or wanted, wanted)
        elif count != room.fatal:
            room.trims.append(count)
    room.card = room.card if room.card >= room.least else 0
    return room


class Lanes:
    """Before March 2026 an event does not name its pool, so that is taken from the segments that survive."""

    def __init__(self, history: History) -> None:
        self.numbers: dict[tuple[int, tuple[int, ...]], int] = {}
        made = {
            each.get("addr"): count
            for count, each in enumerate(history.trace, 1)
            if each["action"] == "segment_alloc"
        }
        self._private = sorted(
            (
                each["address"],
                each["total_size"],
                made.get(each["address"], 0),
                pool_of(each, "segment_pool_id"),
            )
            for each in history.segments
            if pool_of(each, "segment_pool_id") != NO_POOL
        )

    def of(self, stream: int, address: int, count: int = 0, event: Entry | None = None) -> int:
        pool = pool_of(event, "pool_id") if event and "pool_id" in event else NO_POOL
        if self._private and (place := bisect_right(self._private, (address, 1 << 63))):
            start, size, made, its_pool = self._private[place - 1]
            pool = its_pool if address < start + size and count >= made else pool
        if (lane := self.numbers.setdefault((stream, pool), len(self.numbers))) >= MOST_LANES:
            raise BadSnapshot(f"more than the limit of {MOST_LANES} streams and pools")
        return lane


def segments_at_start(history: History) -> list[tuple[int, int, int]]:
    """Each with its address, size and stream. An address was held if the first event there released it."""
    edges: Counter[tuple[int, int]] = Counter()
    changes = [(each, "address", "total_size", 1) for each in history.segments]
    changes += [
        (each, "addr", "size", -RESERVE_CHANGES[each["action"]])
        for each in history.trace
        if each["action"] in RESERVE_CHANGES
    ]
    whole: Counter[tuple[int, int, int]] = Counter()
    for each, address_key, size_key, sign in changes:
        address, size = number(each, address_key, "a segment"), number(each, size_key, "a segment")
        stream = number(each, "stream", "a segment", 0)
        if each.get("is_expandable") or each.get("action") in ("segment_map", "segment_unmap"):
            edges[stream, address] += sign
            edges[stream, address + size] -= sign
        else:
            whole[address, size, stream] += sign
    found, depth = [each for each in +whole if each[1] > 0], 0
    for (stream, address), (_, end) in pairwise(sorted(edges)):
        depth += edges[stream, address]
        found += [(address, end - address, stream)] if depth > 0 else []
    return sorted(found)


def describe_segments(
    history: History, start: list[tuple[int, int, int]], lanes: Lanes, is_expandable: bool
) -> list[Entry]:
    """An expandable segment's kind and base are those of the addresses near it."""
    samples = {
        each["address"]: (each.get("stream", 0), each.get("segment_type") == "small")
        for each in history.segments
    }
    for each in history.trace if is_expandable and start else []:
        if each["action"] in ("alloc", "free_requested") and each["size"] > 0:
            samples[each["addr"]] = each.get("stream", 0), each["size"] <= MIB
    found = []
    for address, size, stream in start:
        is_small = size == 2 * MIB
        if is_expandable:
            near = (each for each, (its_stream, _) in samples.items() if its_stream == stream)
            nearest = min(near, key=lambda each: max(address - each, each - address - size), default=None)
            is_small = is_small if nearest is None else samples[nearest][1]
        found.append(
            {"stream": lanes.of(stream, address), "address": address, "bytes": size, "is_small": is_small}
        )
    bases: dict[tuple[int, int], int] = {}
    return [
        {**each, "base": bases.setdefault((each["stream"], each["is_small"]), each["address"])}
        for each in found
    ]


def blocks_at_start(history: History, start: list[tuple[int, int, int]], is_expandable: bool) -> list[Entry]:
    """In order of address. A freed block's own size is not recorded, but a rest of 1 MiB is never cut off."""
    first: dict[int, Any] = {}
    for row in history.rows:
        first.setdefault(row[1], row)
    blocks = {
        address: {"requested_size": size, "stream": stream, "frames": history.trace[count - 1].get("frames")}
        for action, address, size, stream, count in first.values()
        if action == "free"
    }
    for segment in history.segments:
        address = segment["address"]
        for block in entries(segment.get("blocks", []), "a segment's blocks"):
            size, address = number(block, "size", "a block"), number(block, "address", "a block", address)
            if block.get("state") != "inactive" and address not in first:
                asked = number(block, "requested_size", "a block", size)
                blocks[address] = {**block, "requested_size": asked, "stream": segment.get("stream", 0)}
            address += size
    ends = sorted({*blocks, *(address + size for address, size, _ in start)})
    found = []
    for address, block in sorted(blocks.items()):
        size = -(-block["requested_size"] // 512) * 512
        place = bisect_right(ends, address)
        gap = ends[place] - address if place < len(ends) else size
        is_whole = not is_expandable and MIB < size <= gap <= size + MIB
        found.append({"size": gap if is_whole else size, **block, "address": address})
    return found


def site_of(frames: Any) -> str:
    """The innermost Python line outside installed packages, or else outside PyTorch."""
    places = [
        (each["filename"], each.get("line"), each.get("name"))
        for each in (frames if isinstance(frames, list) else [])
        if isinstance(each, dict) and str(each.get("filename")).endswith(".py")
    ]
    for skipped in (("-packages/", "/lib/python3"), ("/torch/",)):
        for path, line, name in places:
            if not any(each in str(path) for each in skipped):
                return f"{str(path).rpartition('/')[2]}:{line} in {name}"[:200]
    return ""


class Steps:
    def __init__(self) -> None:
        self.rows = array("q")
        self.live: dict[int, tuple[int, int]] = {}  # By address: its block's number and its step.
        self._spare: list[int] = []
        self._frames: dict[int, Any] = {}  # By step.
        self._total = self._peak = self._peak_step = 0

    def count(self) -> int:
        return len(self.rows) // ROW

    def allocate(
        self, lane: int, size: int, count: int, address: int, made: tuple[int, int], frames: Any
    ) -> None:
        if max(address, made[0]) >= 1 << 60:
            raise BadSnapshot(f"event {count}: {address:#x} is no address of a GPU")
        self.live[address] = self._spare.pop() if self._spare else len(self.live), self.count()
        self._frames[self.count()] = frames
        self.rows.extend((ALLOC, lane, self.live[address][0], size, count, address, *made, 0))
        self._total += size
        if self._total > self._peak:
            self._peak, self._peak_step = self._total, self.count()

    def free(self, address: int, count: int) -> None:
        block, step = self.live.pop(address)
        lane, _, size = self.rows[step * ROW + 1 : step * ROW + 4]
        if self.rows[step * ROW + ROW - 1] == self.count():
            self.rows[step * ROW + ROW - 1] = 0
        self._spare.append(block)
        self._total -= size
        self.rows.extend((FREE, lane, block, size, count, address, 0, 0, 0))

    def let_go(self, address: int) -> None:
        if address in self.live:
            self.rows[self.live[address][1] * ROW + ROW - 1] = self.count()

    def peak_lines(self) -> list[Entry]:
        live = {}
        for step in range(self._peak_step):
            op, _, block, size = self.rows[step * ROW : step * ROW + 4]
            if op != TRIM:
                live[block] = (step, size) if op == ALLOC else (step, 0)
        sizes: Counter[str] = Counter()
        for step, size in live.values():
            sizes[site_of(self._frames.get(step))] += size
        return [{"site": site, "bytes": size} for site, size in sizes.most_common(4) if site and size][:3]


def convert(history: History, output: Path) -> Entry:
    trace, conf = history.trace, conf_of(history)
    facts = reserve_facts(trace, history.segments)
    start, lanes, steps = segments_at_start(history), Lanes(history), Steps()
    room = room_of(trace, sum(size for _, size, _ in start))
    segments = describe_segments(history, start, lanes, "expandable" in conf)
    for each in blocks_at_start(history, start, "expandable" in conf):
        lane = lanes.of(each["stream"], each["address"])
        steps.allocate(
            lane, each["requested_size"], 0, each["address"], (0, each["size"]), each.get("frames")
        )

    completes = any(each["action"] == "free_completed" for each in trace)
    by_event = {
        row[4]: row
        for row in history.rows
        if row[0] != "free" or not completes or trace[row[4] - 1]["action"] != "free_requested"
    }
    trims, made = set(room.trims), (0, 0)
    for count, event in enumerate(trace[: room.fatal or None], start=1):
        if count in trims:
            steps.rows.extend((TRIM, 0, 0, 0, count, 0, 0, 0, 0))
        if RESERVE_CHANGES.get(event["action"], 0) > 0 and not made[0]:
            made = event["addr"], event["size"]
        if event["action"] == "free_requested" and completes:
            steps.let_go(event["addr"])
        action, address, size, stream, _ = by_event.get(count, ("", 0, 0, 0, 0))
        # A free that was never completed is made when its address is used again.
        if address in steps.live and address != 0:
            steps.free(address, count)
        if action == "allocate" or count == room.fatal:
            steps.allocate(
                lanes.of(stream, address, count, event), size, count, address, made, event.get("frames")
            )
            made = 0, 0
    with output.open("wb") as file:
        steps.rows.tofile(file)

    if room.survived:
        history.notes.append(f"The program got past {room.survived} of its failures, which are left out.")
    known: Any = history.snapshot.get("cumemlab_limit")
    limit = (
        known
        if isinstance(known, int) and room.below and not room.card and room.least <= known < room.below
        else 0
    )
    return {
        **facts,
        "conf": conf,
        "segments": segments,
        "streams": [
            {
                "name": f"{stream:#x}" + (f" in pool {pool}" if pool != NO_POOL else ""),
                "is_private": pool != NO_POOL,
            }
            for stream, pool in lanes.numbers
        ],
        "room": room.card or limit or (room.below and (room.least or room.below - 1)),
        "room_below": 0 if room.card or limit else room.below,
        "room_is_card": room.card > 0,
        "failure": room.fatal,
        "peak_lines": steps.peak_lines(),
    }


if __name__ == "__main__":
    main(convert)
