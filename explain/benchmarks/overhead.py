"""How much `cumemlab explain` slows a program, as the median ratio of paired runs. Needs a GPU, and a build
with the tests."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import PIPE

Times = dict[str, float]
Process = subprocess.Popen[str]


def time_pytorch() -> None:
    """One round for each line of input, so that processes can take turns."""
    import torch  # type: ignore[import-not-found, unused-ignore]

    def seconds(step: Callable[[], object], count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            step()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    tiny = torch.zeros(1, device="cuda")
    small = torch.zeros(1024, device="cuda")
    large = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    loops = {
        "add_": (lambda: tiny.add_(1), 500),
        "small allocating operations": (lambda: (small + 1).relu() * 2, 300),
        "GEMM": (lambda: large @ large, 2),
    }
    for step, count in loops.values():
        seconds(step, count)
    # Cores differ too. This binds the looping thread alone.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for _ in sys.stdin:
        print(json.dumps({name: seconds(*loop) for name, loop in loops.items()}), flush=True)


@contextmanager
def started(way: str, program: list[str], variables: dict[str, str], build: Path) -> Iterator[Process]:
    explain = [str(build / "bin/cumemlab"), "explain", "--strict"]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as told:
        prefix, more = {
            "alone": ([], {}),
            "floor": ([], {"CUDA_INJECTION64_PATH": str(build / "explain/tests/libidle_subscriber.so")}),
            "default": ([*explain, "--"], {}),
            "sites": ([*explain, "--sites", "--stalls", "--"], {}),
            "slow disk": (
                [*explain, "-o", folder, "--"],
                {"LD_PRELOAD": str(build / "explain/tests/libslow_disk.so"), "SLOW_DISK_SECONDS": "2"},
            ),
        }[way]
        environment = os.environ | variables | more
        with subprocess.Popen(
            prefix + program, env=environment, stdin=PIPE, stdout=PIPE, stderr=told, text=True
        ) as process:
            yield process
        if process.returncode != 0:
            told.seek(0)
            sys.exit(f"{program} failed, or had no whole ledger:\n{told.read()}")


def next_round(process: Process) -> Times:
    assert process.stdin and process.stdout
    print(file=process.stdin, flush=True)
    times: Times = json.loads(process.stdout.readline())
    return times


def one_by_one(ways: list[str], program: list[str], build: Path) -> list[Times]:
    """For cudaMalloc, whose cost under the tracer depends on how long the loop has been running."""
    all_times = []
    for way in ways:
        with started(way, program, {}, build) as process:
            all_times.append(json.loads(process.communicate()[0]))
    return all_times


def in_turns(ways: list[str], variables: dict[str, str], build: Path) -> list[Times]:
    """A machine's speed drifts by more than the tracer costs, so the processes take short turns."""
    with ExitStack() as stack:
        program = [sys.executable, __file__, "--loops"]
        processes = [stack.enter_context(started(way, program, variables, build)) for way in ways]
        rounds = [[next_round(each) for each in processes] for _ in range(70)][10:]
    return [
        {loop: statistics.mean(each[i][loop] for each in rounds) for loop in rounds[0][0]}
        for i in range(len(ways))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--ways", nargs="+", default=["floor", "default", "sites"])
    parser.add_argument("--loops", action="store_true", help="only time PyTorch's loops, in this process")
    arguments = parser.parse_args()
    if arguments.loops:
        return time_pytorch()
    build = arguments.build.resolve()
    native = [str(build / "explain/tests/allocating_loops")]
    ways = ["alone", *arguments.ways]
    every_run = ways * arguments.pairs
    measurements: dict[str, Callable[[], list[Times]]] = {
        "CUDA": lambda: one_by_one(every_run, native, build),
        "PyTorch": lambda: in_turns(every_run, {}, build),
        "PyTorch, cudaMallocAsync": lambda: in_turns(
            every_run, {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}, build
        ),
    }
    for name, measure in measurements.items():
        runs = measure()
        for loop in runs[0]:
            alone, *traced = ([each[loop] for each in runs[i :: len(ways)]] for i in range(len(ways)))
            print(f"{name}: {loop}: {statistics.median(alone) * 1e6:.1f} us")
            for way, times in zip(arguments.ways, traced, strict=True):
                ratios = sorted(each / plain for each, plain in zip(times, alone, strict=True))
                print(f"  {way}: {statistics.median(ratios):.3f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")
    for way in ("alone", "slow disk"):
        longest = one_by_one([way], [*native, "3"], build)[0]["longest call"]
        print(f"The longest call, {way}: {longest * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
