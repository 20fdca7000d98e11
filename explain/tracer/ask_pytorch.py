"""Runs inside an explained program, between two of its statements, to ask PyTorch's allocator what is in use.

The tracer holds this text, and defines `answer` and `stop` beside it. It imports no PyTorch of its own.
"""

import atexit
import json
import sys
import traceback
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

answer: Callable[[str], None] = globals()["answer"]
stop: Callable[[str], None] = globals()["stop"]
folder = f"{Path.cwd()}/"
has_begun = False


def site_of(frames: list[dict[str, Any]]) -> str:
    """As the tracer names a call's site."""
    places = [(each["filename"].rpartition("-packages/")[2], each) for each in frames]
    own = [
        each
        for each in places
        if not each[0].startswith(("torch/", "<frozen")) and "/lib/python3" not in each[0]
    ]
    for file, frame in own or places:
        return f"{file.removeprefix(folder)[-200:]}:{frame['line']} in {frame['name']}"
    return "(no Python frame: the backward pass, or before CUDA was in use)"


def tensor_sites(torch: Any, device: int) -> list[dict[str, Any]]:
    sizes: Counter[str] = Counter()
    for segment in torch.cuda.memory_snapshot():
        for block in segment["blocks"] if segment["device"] == device else []:
            if block["state"] == "active_allocated":
                sizes[site_of(block.get("frames", []))] += block["size"]
    return [
        {"item": "plain", "owner": "PyTorch", "site": site, "bytes": size} for site, size in sizes.items()
    ]


def ask_allocator(with_sites: bool) -> None:
    global has_begun
    torch: Any = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return
    with_sites = with_sites and torch.cuda.get_allocator_backend() == "native"
    if not has_begun:
        has_begun = True
        atexit.register(finish, with_sites)
        if with_sites and not torch._C._cuda_isHistoryEnabled():
            torch.cuda.memory._record_memory_history("state", context="state", stacks="python")
    devices = []
    for device in range(torch.cuda.device_count()):
        stats = torch.cuda.memory_stats_as_nested_dict(device)
        reserved, tensors = (stats[key]["all"]["current"] for key in ("reserved_bytes", "allocated_bytes"))
        sites = tensor_sites(torch, device) if with_sites and reserved else []
        devices.append({"device": device, "reserved": reserved, "tensors": tensors, "sites": sites})
    answer(json.dumps(devices))


def ask(with_sites: bool) -> None:
    """Any signal handler may run in here too. What one raises is the program's, and it was given a frame."""
    try:
        ask_allocator(with_sites)
    except RecursionError:
        return
    except Exception as error:
        values = [
            each
            for frame, _ in list(traceback.walk_tb(error.__traceback__))[1:]
            for each in frame.f_locals.values()
        ]
        values += [each for arguments in values if isinstance(arguments, tuple) for each in arguments]
        if any(isinstance(each, FrameType) for each in values):
            raise


def finish(with_sites: bool) -> None:
    stop("")
    ask(with_sites)
