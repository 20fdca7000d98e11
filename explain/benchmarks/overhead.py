"""How much `cumemlab explain` slows two PyTorch loops, as the median ratio of paired runs. Needs a GPU."""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable


def time_loops() -> dict[str, float]:
    import torch  # type: ignore[import-not-found, unused-ignore]

    def seconds(step: Callable[[], object], count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            step()
        torch.cuda.synchronize()
        return time.perf_counter() - start

    tiny = torch.zeros(1, device="cuda")
    large = torch.randn(8192, 8192, device="cuda", dtype=torch.bfloat16)
    loops = {"add_": (lambda: tiny.add_(1), 10_000), "GEMM": (lambda: large @ large, 20)}
    return {name: statistics.median(seconds(*loop) for _ in range(21)) for name, loop in loops.items()}


def run_loops(prefix: list[str]) -> dict[str, float]:
    done = subprocess.run(
        [*prefix, sys.executable, __file__, "--loops"], capture_output=True, text=True, check=False
    )
    if done.returncode != 0 or (prefix and "unexplained" not in done.stderr):
        sys.exit(f"The loops failed, or had no ledger:\n{done.stderr}")
    times: dict[str, float] = json.loads(done.stdout)
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cumemlab", default="build/bin/cumemlab")
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--loops", action="store_true", help="only time the loops, in this process")
    arguments = parser.parse_args()
    if arguments.loops:
        print(json.dumps(time_loops()))
        return
    rounds = []
    for _ in range(arguments.pairs):
        with tempfile.TemporaryDirectory() as folder:
            ways = {
                "by default": [],
                "with everything on": ["-o", folder, "--sites", "--stalls", "--record", "--events"],
            }
            plain = run_loops([])
            rounds.append(
                (
                    plain,
                    {
                        way: run_loops([arguments.cumemlab, "explain", *more, "--"])
                        for way, more in ways.items()
                    },
                )
            )
    for way, loop in itertools.product(rounds[0][1], rounds[0][0]):
        ratios = sorted(explained[way][loop] / plain[loop] for plain, explained in rounds)
        spread = f"{ratios[0]:.3f} to {ratios[-1]:.3f}"
        print(f"{loop}, {way}: {statistics.median(ratios):.3f} times as long ({spread})")


if __name__ == "__main__":
    main()
