"""`cumemlab explain` on a real GPU, against planted amounts and the corpus's readings on the same GPU."""

import importlib.util
import json
import subprocess
import sys

import pytest
from conftest import BUILD, PROGRAM, PROJECT, cumemlab

doctor = subprocess.run([PROGRAM, "doctor"], capture_output=True, check=False)
if doctor.returncode == 77 or not (BUILD / "explain/tests/planted").exists():
    pytest.skip("there is no GPU, or no CUPTI in this build", allow_module_level=True)

MIB = 1 << 20
TORCH_PROGRAMS = PROJECT / "explain/tests/gpu/torch_programs.py"
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is missing")


@pytest.fixture(autouse=True)
def python_module(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(PROJECT / "explain/python"), prepend=":")


def corpus_reading(experiment, case, name):
    command = [BUILD / "libexec/cumemlab/experiments" / experiment, "--case", case, "--json"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return next(each["value"] for each in map(json.loads, lines) if each.get("reading") == name)


def explain(folder, *command):
    """The program's last word, and its ledgers by mark."""
    done = cumemlab("explain", "-o", folder, "--events", "--", *command)
    print(done.stderr)
    (process,) = [
        each for each in json.loads((folder / "timeline.json").read_text())["processes"] if each["devices"]
    ]
    return int(done.stdout.split()[-1]), {
        each["label"]: each["ledger"] for each in process["devices"][0]["snapshots"]
    }


def total(ledger, **wanted):
    return sum(row["bytes"] for row in ledger["rows"] if wanted.items() <= row.items())


def change(marks, **wanted):
    return total(marks["after"], **wanted) - total(marks["before"], **wanted)


@pytest.fixture(scope="module")
def from_corpus():
    return {
        "streams": corpus_reading("stream_memory", "streams", "held[live=1000]"),
        "graphs": corpus_reading("graph_reservation", "nodes_10000", "after_launch"),
        "heap": corpus_reading("device_heap", "malloc_64", "after_use"),
        "code": 32 * MIB + corpus_reading("device_heap", "contains_malloc", "module_loaded"),
    }


@pytest.fixture(params=["alone", "beside a neighbour"])
def company(request, from_corpus):
    neighbour = subprocess.Popen([BUILD / "tests/neighbour", "60"]) if request.param != "alone" else None
    yield
    if neighbour:
        assert neighbour.poll() is None
        neighbour.kill()
        neighbour.wait()


def test_planted_amounts_come_out_within_one_step_of_the_meter(tmp_path, from_corpus, company):
    resident_threads, marks = explain(tmp_path, BUILD / "explain/tests/planted")
    planted = {"plain": 60, "rounding": 20, "pool": 100, "pool_idle": 28, "graph_pool": 256, "vmm": 48}
    planted |= {"arrays": 16, "base": 0, "unexplained": 0}
    expected = {item: size * MIB for item, size in planted.items()} | from_corpus
    expected["stack"] = (4096 - 1024) * resident_threads
    assert {item: change(marks, item=item) for item in expected} == pytest.approx(expected, abs=2 * MIB)


@needs_torch
def test_the_first_matmul_is_on_the_account_of_cublas(tmp_path):
    _, marks = explain(tmp_path, sys.executable, TORCH_PROGRAMS, "first_matmul")
    taken = sum(change(marks, owner="cuBLAS", item=item) for item in ("plain", "rounding", "streams"))
    assert taken == corpus_reading("context_growth", "lazy", "handle")
    assert change(marks, item="unexplained") == 0


def test_code_that_loads_with_the_context_is_not_base(tmp_path, monkeypatch):
    _, lazy = explain(tmp_path / "lazy", BUILD / "explain/tests/planted")
    monkeypatch.setenv("CUDA_MODULE_LOADING", "EAGER")
    _, eager = explain(tmp_path / "eager", BUILD / "explain/tests/planted")
    assert total(lazy["before"], item="code") == 0
    for item in ("base", "code", "heap"):
        assert total(eager["after"], item=item) == pytest.approx(total(lazy["after"], item=item), abs=2 * MIB)


@needs_torch
@pytest.mark.parametrize(("item", "expandable"), [("plain", False), ("vmm", True)])
def test_a_program_with_many_libraries_is_all_but_explained(tmp_path, monkeypatch, item, expandable):
    monkeypatch.setenv("PYTORCH_CUDA_ALLOC_CONF", f"expandable_segments:{expandable}")
    reserved, marks = explain(tmp_path, sys.executable, TORCH_PROGRAMS, "many_libraries")
    assert total(marks["after"], item=item, owner="PyTorch") == reserved
    assert abs(total(marks["after"], item="unexplained")) <= marks["after"]["meter"] / 100


@needs_torch
def test_running_out_of_memory_and_being_killed_lose_nothing():
    told = cumemlab("explain", "--", sys.executable, TORCH_PROGRAMS, "killed", code=-9).stderr
    assert f"cuMemAlloc of {1 << 40} bytes by PyTorch" in told
    assert "plain PyTorch 100.0 100.0 0.0" in " ".join(told.split())


def test_host_memory_does_not_follow_the_number_of_launches():
    done = cumemlab("explain", "--", BUILD / "explain/tests/launches")
    print(done.stdout)
    assert "unexplained" in done.stderr
    assert int(done.stdout) < 2 * MIB
