"""Runs inside an explained program, on a thread of the tracer's, to ask PyTorch's allocator what is in use.

The tracer holds this text, and defines the four functions below beside it. It imports no PyTorch of its own.
"""

from __future__ import annotations

import atexit
import gc
import json
import os
import sys
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Any

answer: Callable[[bytes], None] = globals()["answer"]
row_of: Callable[[int], int] = globals()["row_of"]
describe_file: Callable[[bytes], tuple[bytes, int]] = globals()["describe_file"]
ask_a_last_time: Callable[[None], None] = globals()["ask_a_last_time"]

NEVER = 2**30 + 1
programs_thresholds = gc.get_threshold()
has_begun = False


@lru_cache(maxsize=4096)
def file_of(path: str) -> tuple[str, bool]:
    name, is_programs = describe_file(path.encode(errors="replace"))
    return name.decode(errors="replace"), bool(is_programs)


def is_python(frame: dict[str, Any]) -> bool:
    """A history that the program has turned on can have C++ frames too."""
    path = frame["filename"]
    is_native = path in ("", "??") or path.endswith((".c", ".cc", ".cpp", ".cu", ".cxx", ".h", ".hpp", ".so"))
    return frame["line"] > 0 and not is_native and "::" not in frame["name"]


def site_of(frames: list[dict[str, Any]]) -> str:
    """As the tracer names a call's site."""
    places = [each for each in frames if is_python(each)]
    for frame in [each for each in places if file_of(each["filename"])[1]] or places:
        return f"{file_of(frame['filename'])[0]}:{frame['line']} in {frame['name']}"
    return "(no Python frame: the backward pass, or before CUDA was in use)"


def segments_of(torch: Any) -> list[dict[str, Any]]:
    """Without the history's events, which take seconds to list, where this PyTorch can leave them out."""
    snapshot = torch.cuda.memory_snapshot
    options = {"include_traces": False} if "include_traces" in snapshot.__code__.co_varnames else {}
    return list(snapshot(**options))


def tensor_sites(segments: list[dict[str, Any]]) -> list[dict[str, Any]]:
    sizes: Counter[str] = Counter()
    for segment in segments:
        for block in segment["blocks"]:
            if block["state"] == "active_allocated":
                sizes[site_of(block.get("frames", []))] += block["size"]
    return [
        {"item": "plain", "owner": "PyTorch", "site": site, "bytes": size} for site, size in sizes.items()
    ]


def private_segments(segments: list[dict[str, Any]]) -> list[dict[str, int]]:
    return [
        {"address": each["address"], "bytes": each["total_size"], "tensors": each["allocated_size"]}
        for each in segments
        if tuple(each.get("segment_pool_id", (0, 0))) != (0, 0)
    ]


def ask_allocator(torch: Any, with_sites: bool) -> None:
    global has_begun
    is_native = torch.cuda.get_allocator_backend() == "native"
    if not has_begun and with_sites and is_native and not torch._C._cuda_isHistoryEnabled():
        torch.cuda.memory._record_memory_history("state", context="state", stacks="python")
    has_begun = True
    devices = []
    for device in range(torch.cuda.device_count()):
        stats = torch.cuda.memory_stats_as_nested_dict(device)
        reserved, tensors = (stats[key]["all"]["current"] for key in ("reserved_bytes", "allocated_bytes"))
        found = {"device": device, "reserved": reserved, "tensors": tensors}
        if is_native and reserved and (with_sites or reserved > row_of(device)):
            segments = [each for each in segments_of(torch) if each["device"] == device]
            found["sites"] = tensor_sites(segments) if with_sites else []
            found["private_segments"] = private_segments(segments)
        devices.append(found)
    answer(json.dumps(devices, ensure_ascii=False).encode(errors="replace"))


def let_the_collector_run() -> None:
    if gc.get_threshold()[0] == NEVER:
        gc.set_threshold(*programs_thresholds)


def ask(with_sites: bool) -> None:
    """A collection that began on this thread would run the program's finalizers here."""
    global programs_thresholds
    torch: Any = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return
    programs_thresholds = gc.get_threshold()
    gc.set_threshold(NEVER)
    try:
        ask_allocator(torch, with_sites)
    finally:
        let_the_collector_run()


atexit.register(ask_a_last_time, None)
os.register_at_fork(after_in_child=let_the_collector_run)
