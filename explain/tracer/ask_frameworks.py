"""Runs inside an explained program, on a thread of the tracer's, to ask its frameworks what is in use.

The tracer holds this text, and defines the five functions below. It imports no framework of its own.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import sys
from collections import Counter
from collections.abc import Callable
from functools import lru_cache, partial, wraps
from typing import Any

answer: Callable[[bytes], None] = globals()["answer"]
row_of: Callable[[int], int] = globals()["row_of"]
describe_file: Callable[[bytes], tuple[bytes, int]] = globals()["describe_file"]
ask_a_last_time: Callable[[None], None] = globals()["ask_a_last_time"]
let_the_collector_run: Callable[[None], None] = globals()["let_the_collector_run"]

has_begun = False
peaks_before_resets: dict[int, int] = {}
told_versions: set[str] = set()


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


def keep_peaks_across_resets(torch: Any, name: str) -> None:
    """A program may reset PyTorch's peak at any time, and the next question would come too late."""
    reset = getattr(torch._C, name, None)
    if reset is None:
        return

    @wraps(reset)
    def note_and_reset(device: int) -> Any:
        if torch.cuda.is_initialized():
            peak = torch.cuda.memory_stats_as_nested_dict(device)["allocated_bytes"]["all"]["peak"]
            peaks_before_resets[device] = max(peaks_before_resets.get(device, 0), peak)
        return reset(device)

    setattr(torch._C, name, note_and_reset)


def counters(device: int, framework: str, reserved: int, live_peak: int, retries: int) -> dict[str, Any]:
    told = {"framework": framework, "reserved": reserved, "live_peak": live_peak, "retries": retries}
    return {"device": int(device), "counters": told}


def ask_pytorch(into: dict[str, Any], with_sites: bool) -> None:
    global has_begun
    torch: Any = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return
    is_native = torch.cuda.get_allocator_backend() == "native"
    if not has_begun:
        has_begun = True
        for name in ("_cuda_resetPeakMemoryStats", "_accelerator_resetPeakStats"):
            keep_peaks_across_resets(torch, name)
        if with_sites and is_native and not torch._C._cuda_isHistoryEnabled():
            torch.cuda.memory._record_memory_history("state", context="state", stacks="python")
    for device in range(torch.cuda.device_count()):
        stats = torch.cuda.memory_stats_as_nested_dict(device)
        reserved, live = stats["reserved_bytes"]["all"]["current"], stats["allocated_bytes"]["all"]
        found = {"device": device, "reserved": reserved, "tensors": live["current"]}
        if is_native and reserved and (with_sites or reserved > row_of(device)):
            segments = [each for each in segments_of(torch) if each["device"] == device]
            found["sites"] = tensor_sites(segments) if with_sites else []
            found["private_segments"] = private_segments(segments)
        into["pytorch"].append(found)
        if peak := max(live.get("peak", 0), peaks_before_resets.get(device, 0)):
            retries = stats.get("num_alloc_retries", 0)
            into["allocators"].append(counters(device, "PyTorch", reserved, peak, retries))


def ask_jax(into: dict[str, Any]) -> None:
    """Only of the backends that the program has started."""
    backends = getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", {})
    for device in backends["cuda"].local_devices() if "cuda" in backends else []:
        stats = device.memory_stats() or {}
        if stats.get("pool_bytes") and stats.get("peak_bytes_in_use"):
            sizes = stats["pool_bytes"], stats["peak_bytes_in_use"]
            into["allocators"].append(counters(device.local_hardware_id, "JAX", *sizes, 0))


def new_versions() -> dict[str, str]:
    modules = {"pytorch": "torch", "jax": "jax", "cupy": "cupy"}
    found = {key: getattr(sys.modules.get(name), "__version__", None) for key, name in modules.items()}
    versions = {
        key: str(each) for key, each in found.items() if each is not None and key not in told_versions
    }
    told_versions.update(versions)
    return versions


def died_of_memory() -> bool:
    """A framework's own limit refuses without CUDA's knowledge."""
    error = getattr(sys, "last_value", None)
    package = type(error).__module__.partition(".")[0]
    if package in ("jax", "jaxlib"):
        return "RESOURCE_EXHAUSTED" in str(error)
    return package in ("torch", "cupy") and type(error).__name__ == "OutOfMemoryError"


def ask(with_sites: bool) -> None:
    told: dict[str, Any] = {"pytorch": [], "allocators": [], "died_of_memory": died_of_memory()}
    # A release that cannot be asked in this way must not silence the others.
    with contextlib.suppress(Exception):
        ask_pytorch(told, with_sites)
    with contextlib.suppress(Exception):
        ask_jax(told)
    told["versions"] = new_versions()
    answer(json.dumps(told, ensure_ascii=False).encode(errors="replace"))


atexit.register(ask_a_last_time, None)
os.register_at_fork(after_in_child=partial(let_the_collector_run, None))
