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
from collections.abc import Callable
from pathlib import Path

Times = dict[str, float]


def time_pytorch() -> Times:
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
        "add_": (lambda: tiny.add_(1), 3000),
        "small allocating operations": (lambda: (small + 1).relu() * 2, 1500),
        "GEMM": (lambda: large @ large, 5),
    }
    return {name: statistics.median(seconds(*loop) for _ in range(21)) for name, loop in loops.items()}


def run(command: list[str], variables: dict[str, str]) -> Times:
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command} failed, or had no whole ledger:\n{done.stderr}")
    times: Times = json.loads(done.stdout)
    return times


def run_way(way: str, program: list[str], variables: dict[str, str], build: Path) -> Times:
    explain = [str(build / "bin/cumemlab"), "explain", "--strict"]
    with tempfile.TemporaryDirectory() as folder:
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
        return run(prefix + program, variables | more)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--ways", nargs="+", default=["floor", "default", "sites"])
    parser.add_argument("--loops", action="store_true", help="only time PyTorch's loops, in this process")
    arguments = parser.parse_args()
    if arguments.loops:
        print(json.dumps(time_pytorch()))
        return
    build = arguments.build.resolve()
    native = [str(build / "explain/tests/allocating_loops")]
    pytorch = [sys.executable, __file__, "--loops"]
    programs = {
        "CUDA": (native, {}),
        "PyTorch": (pytorch, {}),
        "PyTorch, cudaMallocAsync": (pytorch, {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}),
    }
    for name, (program, variables) in programs.items():
        rounds = [
            {way: run_way(way, program, variables, build) for way in ["alone", *arguments.ways]}
            for _ in range(arguments.pairs)
        ]
        for loop in rounds[0]["alone"]:
            print(f"{name}: {loop}: {statistics.median(each['alone'][loop] for each in rounds) * 1e6:.1f} us")
            for way in arguments.ways:
                ratios = sorted(each[way][loop] / each["alone"][loop] for each in rounds)
                print(f"  {way}: {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")
    for way in ("alone", "slow disk"):
        longest = run_way(way, [*native, "3"], {}, build)["longest call"]
        print(f"The longest call, {way}: {longest * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
