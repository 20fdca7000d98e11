"""Runs programs under `explain` against explain/tests/fakes. Importing `libraries` puts those in place."""

import os
import shutil
import subprocess
import sys
import textwrap

import pytest
from conftest import BUILD, PROJECT, cumemlab, require

FAKES = BUILD / "explain/tests"
require("a build with CUPTI", (FAKES / "libfake_driver.so").exists())

PRELUDE = """
import os, sys, threading, time
import cumemlab, fake_cuda as cuda
from fake_cuda import MIB
def changes(ledger):
    return {f"{row.item} {row.owner}".replace(" libffi", "").replace(" _ctypes", "").strip(): row.bytes / MIB
            for row in ledger.rows if row.bytes}
cuda.neighbour(500 * MIB)
cuda.start()
cuda.context(100 * MIB)
"""


@pytest.fixture(autouse=True)
def libraries(tmp_path, monkeypatch):
    folder = tmp_path / "lib"
    folder.mkdir()
    shutil.copy(FAKES / "libfake_driver.so", folder / "libcuda.so.1")
    for name in ("libnvidia-ml.so.1", "libcupti.so"):
        (folder / name).symlink_to("libcuda.so.1")
    for name in ("libcublas.so.0", "libtorch_cuda.so"):
        shutil.copy(FAKES / "libfake_caller.so", folder / name)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=":")
    monkeypatch.setenv("CUMEMLAB_CUPTI", str(folder / "libcupti.so"))
    monkeypatch.setenv("PYTHONPATH", f"{PROJECT}/explain/python:{PROJECT}/explain/tests/fakes")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


def program(script):
    return [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]


def explain(script, *options, code=0):
    return cumemlab("explain", *options, "--", *program(script), code=code)


def compile_c(folder, *flags):
    command = [os.environ.get("CC", "cc"), *flags, "main.c", "-Llib", "-l:libcuda.so.1", "-ldl"]
    subprocess.run(command, cwd=folder, check=True)
    return folder / "a.out"


def lines_of(text):
    return [" ".join(line.split()) for line in text.splitlines()]
