"""What `explain` has to say of each program in explain/tests/gpu/findings.py and troubles.cu."""

import json
import re

from conftest import PROJECT, cumemlab

PROGRAMS = PROJECT / "explain/tests/gpu/findings.py"
# A healthy run may be told which part is its largest.
DESCRIPTIONS = {"temporary", "activations", "model_state", "held"}

# With its finding, its holder, its exit code, and words of the remedy that --fixed takes.
ON_ANY_ALLOCATOR = {
    "oversize": ("oversize", None, 1, "chunks"),
    "framework_limit": ("framework_limit", None, 1, "memory fraction"),
    "autograd_graph": ("autograd_graph", "losses", 1, "no_grad"),
    "summed_graph": ("autograd_graph", "total", 1, ".item()"),
    "small_view": ("small_view", "firsts", 1, ".clone()"),
    "garbage": ("garbage", "Request.frames", 1, "Break the cycle"),
    "growing": ("growing", "outputs", 1, "bound its length"),
    "server": ("growing", "running.history", 0, "bound its length"),
    "held": ("held", "features", 1, "Delete it"),
    "activations": ("activations", None, 1, "checkpointing"),
    "model_state": ("model_state", None, 1, "optimizer with less state"),
    "optimizer_step": ("temporary", None, 1, "foreach=False"),
    "temporary": ("temporary", None, 0, "chunks"),
}
ON_A_GPU = {
    "overflow": ("overflow", None, 1, "negative"),
    "fragments": ("framework_fragments", "state", 1, "expandable_segments:True"),
    "stream_cache": ("stream_cache", None, 0, "one stream"),
    "record_stream": ("record_stream", None, 0, "wait_stream"),
    "graph_pools": ("graph_pools", None, 0, "one pool"),
    "retries": ("retries", None, 0, "expandable_segments:True"),
    "pinned_host": ("pinned_host", None, 0, "Pin less"),
    "neighbour": ("neighbour", None, 1, "End or move the other process"),
    "framework_cache": ("framework_cache", None, 1, "empty_cache()"),
    "full_graph_pools": ("graph_pools", None, 1, "one pool"),
    "full": ("full", None, 1, "Hold or ask for less"),
    "idle_contexts": ("idle_contexts", None, 0, "CUDA_VISIBLE_DEVICES"),
    "stall": ("stall", None, 0, "pin_memory=True"),
}
PLANTED = ON_ANY_ALLOCATOR | ON_A_GPU
# The same, for troubles.cu.
IN_CUDA = {
    "pending": ("pool_non_extension", None, 1, "Synchronize the stream"),
    "holes": ("pool_fragmentation", None, 1, "Synchronize the stream"),
    "survivors": ("pool_survivors", None, 1, "a pool of their own"),
    "capped": ("over_limit", None, 1, "raise the pool's maxSize"),
    "pinned": ("host_memory", None, 1, "Pin less"),
    "leak": ("growing", None, 0, "Free or destroy it"),
}
IN_CUDA_ON_A_FULL_CARD = {
    "kept": ("pool_release_threshold", None, 1, "cudaMemPoolTrimTo"),
    "stack": ("stack_reservation", None, 1, "launch it once before"),
    "code": ("context_growth", None, 1, "Use each kernel once before"),
    "full": ("full", None, 1, "Hold or ask for less"),
}


def shown(folder):
    return json.loads(cumemlab("explain", "--show", folder, "--format", "json").stdout)


def look_at_failure(run):
    return next(each for each in reversed(run["processes"][0]["looks"]) if each["occasion"] == "failure")


def check_first_lines(expected, folder, told):
    finding, holder, _, remedy = expected
    first = shown(folder)["findings"][0]
    assert (first["finding"], first["holder"]) == (finding, holder), told
    lines = told[told.index("cumemlab: ") :].splitlines()
    assert first["explanation"] in lines[1]
    assert remedy in lines[2]
    assert f"Experiment  cumemlab show {first['experiment']}" in re.sub(" {3,}", "  ", told)
    assert len(lines) <= 50
    return first, lines


def check_planted(program, folder, told, source=PROGRAMS):
    first, lines = check_first_lines(PLANTED[program], folder, told)
    for number, text in enumerate(source.read_text().splitlines(), 1):
        if text.endswith(f"  # {program}"):
            assert f"findings.py:{number} " in first["site"]
            assert f"findings.py:{number} " in lines[0] + lines[1]


def check_fixed(folder):
    run = shown(folder)
    assert {each["finding"] for each in run["findings"]} <= DESCRIPTIONS
    assert all(each["recovered"] for each in run["failures"])
