"""Runs a real PyTorch under `explain`. Importing the fixtures makes its CPU tensors pass for a GPU's."""

import os
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest
from conftest import PROJECT, cumemlab, require
from planted_findings import shown

PYTHON = os.environ.get("CUMEMLAB_PYTORCH_PYTHON", "")
require("a Python with PyTorch in CUMEMLAB_PYTORCH_PYTHON", PYTHON)

PRELUDE = (
    "import gc, sys, time, threading, weakref, cumemlab, torch\nfloats = lambda mib: torch.empty(mib << 18)\n"
)


@pytest.fixture(scope="module")
def packages(tmp_path_factory):
    """Has a sitecustomize that starts the stand-in."""
    folder = tmp_path_factory.mktemp("on_cpu") / "site-packages"
    (folder / "torch/on_cpu").mkdir(parents=True)
    for name in ("fake_cuda.py", "torch_on_cpu.py"):
        shutil.copy(PROJECT / "explain/tests/fakes" / name, folder / "torch/on_cpu")
    (folder / "sitecustomize.py").write_text(
        f"import sys\nsys.path.append('{folder}/torch')\n"
        "from on_cpu import torch_on_cpu\ntorch_on_cpu.start()\n"
    )
    ask = "from torch.utils.cpp_extension import *; print(library_paths()[0], *include_paths())"
    library, *headers = subprocess.check_output([PYTHON, "-c", ask], text=True).split()
    flags = [f"-L{library}", *(f"-I{each}" for each in headers)]
    source = PROJECT / "explain/tests/fakes/cpu_allocator.cpp"
    command = [
        "g++",
        "-std=c++20",
        "-shared",
        "-fPIC",
        source,
        *flags,
        "-lc10",
        "-o",
        folder / "allocator.so",
    ]
    subprocess.run(command, check=True)
    return folder


@pytest.fixture(autouse=True)
def on_cpu(libraries, packages, tmp_path, monkeypatch):
    (tmp_path / "lib/libtorch_cuda.so").rename(tmp_path / "lib/libc10_stand_in.so")
    monkeypatch.setenv("PYTHONPATH", f"{packages}:{PROJECT}/explain/python")
    monkeypatch.setenv("CPU_ALLOCATOR", str(packages / "allocator.so"))
    monkeypatch.setenv("CUMEMLAB_PYTHON", "/no/plots")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE")
    monkeypatch.setenv("PYTHONPYCACHEPREFIX", str(packages / "bytecode"))
    monkeypatch.chdir(tmp_path)


def explain(script, *options, code=0):
    """Returns what was told, and the run."""
    Path("job.py").write_text(PRELUDE + textwrap.dedent(script))
    told = cumemlab("explain", "-o", "out", *options, "--", PYTHON, "job.py", code=code).stderr
    return told[told.index("cumemlab: ") :], shown("out")


def last_look(run):
    """That of the last failure, if there was one: a routine look can follow it as the program ends."""
    looks = [each for each in run["processes"][0]["looks"] if each["occasion"] != "peak"]
    return ([each for each in looks if each["occasion"] == "failure"] or looks)[-1]
