"""A budget passes only on a whole ledger. Each way of losing one exits with 3, and names the reason."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import BUILD, PROGRAM, PROJECT, RELEASED, cumemlab
from fake_gpu import FAKES, explain, libraries, lines_of, program  # noqa: F401

sys.path.insert(0, str(PROJECT / "explain/python"))
import cumemlab as module

GROWS = "[cuda.whole_pages(100 * MIB) for _ in range(9)]"


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setenv("CUMEMLAB_PYTHON", "/no/plots")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def show(folder, *options, code=0, budget="2GiB"):
    done = cumemlab("explain", "--show", folder, "--budget", budget, *options, code=code)
    return done.stdout + done.stderr


def assert_gap(folder, kind, reason):
    said = show(folder, code=3)
    assert reason in said.splitlines()[0]
    assert "within the budget" not in said
    shown = json.loads(cumemlab("explain", "--show", folder, "--format", "json").stdout)
    assert (shown["complete"], shown["gaps"][0]["kind"]) == (False, kind)


@pytest.mark.parametrize(
    ("variables", "script", "kind", "reason"),
    [
        ({"FAKE_CUPTI": "taken"}, "", "not_traced", "CUPTI is taken by a profiler"),
        ({"FAKE_NVML": "mismatched"}, "", "not_traced", "NVML does not start"),
        ({"CUDA_INJECTION64_PATH": "/absent/profiler.so"}, "", "not_traced", "a profiler has set"),
        ({"FAKE_NVML": "unknown_gpu"}, "", "device_left_out", "GPU 0 is left out"),
        ({}, "cuda.fail_readings(1); cuda.stream(0); cuda.fail_readings(0)", "meter_failed", "NVML failed"),
        ({}, "cuda.throw_in_next_reading(); cuda.stream(0)", "stopped", "tracing stopped early"),
        (
            {},
            "cuda.use_device(1); cuda.unseen_context(); cuda.whole_pages(MIB)",
            "unseen_context",
            "not seen",
        ),
        (
            {},
            "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99)); cuda.stream(2 * MIB)",
            "not_written",
            "File too large",
        ),
    ],
)
def test_what_the_tracer_could_not_see_fails_a_budget(monkeypatch, out, variables, script, kind, reason):
    for name, text in variables.items():
        monkeypatch.setenv(name, text)
    assert reason in explain(script, "--budget", "2GiB", "-o", out, code=3).stderr.splitlines()[0]
    assert_gap(out, kind, reason)


def test_a_gap_just_before_a_kill_is_kept(out):
    explain("cuda.fail_readings(1); cuda.stream(0); os.kill(os.getpid(), 9)", "-o", out, code=-9)
    assert_gap(out, "meter_failed", "NVML failed")


def test_a_peak_over_the_budget_fails_it_whatever_else_was_lost():
    explain(GROWS + "; cuda.fail_readings(1); cuda.stream(0)", "--budget", "200MiB", code=1)


def test_a_tracer_that_cannot_be_loaded_fails_a_budget(tmp_path, monkeypatch, out):
    (tmp_path / "libexec/cumemlab").mkdir(parents=True)
    (tmp_path / "libexec/cumemlab/libcumemlab_explain.so").write_text("not a library")
    (tmp_path / "share").symlink_to(BUILD / "share")
    monkeypatch.setenv("CUMEMLAB_PREFIX", str(tmp_path))
    assert "cannot be loaded" in explain("", "--budget", "2GiB", "-o", out, code=3).stderr
    assert_gap(out, "not_traced", "cannot be loaded")


@pytest.mark.parametrize(
    ("setting", "reason"),
    [
        ("-uCUDA_INJECTION64_PATH", "something cleared"),
        ("CUDA_INJECTION64_PATH=/absent", "could not load it"),
    ],
)
def test_a_process_with_a_context_and_no_tracer_fails_a_budget(tmp_path, out, setting, reason):
    (tmp_path / "nvidia-uvm").write_text("The driver's device.")
    script = f"""
        import mmap
        with open("{tmp_path}/nvidia-uvm") as device, mmap.mmap(device.fileno(), 0, prot=mmap.PROT_READ):
            time.sleep(3)
    """
    cumemlab("explain", "--budget", "2GiB", "-o", out, "--", "env", setting, *program(script), code=3)
    assert_gap(out, "not_traced", reason)


@pytest.mark.parametrize("cut", ["in the first line", "in a line", "after a line"])
def test_a_journal_that_was_cut_short_fails_a_budget(out, cut):
    explain(GROWS, "-o", out)
    show(out, budget="400MiB", code=1)
    (journal,) = out.glob("*.jsonl")
    kept = "".join(journal.read_text().splitlines(keepends=True)[:3])
    journal.write_text({"in the first line": kept[:30], "in a line": kept[:-30], "after a line": kept}[cut])
    assert_gap(out, "cut_short", "cut short")
    if cut != "in the first line":
        with pytest.warns(UserWarning, match="cut short"):
            module.load(out)


def test_a_journal_that_has_gone_fails_a_budget(out):
    explain(f"import subprocess; subprocess.run({program(GROWS)!r})", "-o", out)
    max(out.glob("*.jsonl"), key=lambda each: each.stat().st_size).unlink()
    assert_gap(out, "not_written", "is missing")


def test_a_process_that_is_killed_out_of_the_commands_reach_fails_a_budget(out):
    command = ["env", "CUMEMLAB_EXPLAIN_COMMAND=cumemlab-elsewhere", *program("time.sleep(1); os._exit(0)")]
    cumemlab("explain", "-o", out, "--", *command)
    assert_gap(out, "cut_short", "cut short")


def test_a_rank_without_a_journal_fails_the_jobs_budget(monkeypatch, out):
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    for rank, command in enumerate([program(""), ["true"]]):
        monkeypatch.setenv("SLURM_PROCID", str(rank))
        cumemlab("explain", "--budget", "2GiB", "-o", out, "--", *command)
    assert_gap(out, "rank_missing", "no journal: rank 1")


def test_a_released_journal_passes_if_it_looks_whole(tmp_path):
    folder = Path(shutil.copytree(RELEASED / "journals", tmp_path / "run"))
    show(folder, "--strict")
    (journal,) = folder.glob("*.jsonl")
    whole = journal.read_text()
    journal.write_text(
        whole.replace('"notes":[]', '"notes":["NVML failed at times, so some ledgers are old"]')
    )
    assert_gap(folder, "meter_failed", "NVML failed at times")
    journal.write_text(whole[:-40])
    assert_gap(folder, "cut_short", "cut short")
    journal.write_text(whole)
    (folder / "job.json").write_text('{"format": 1, "job": "7", "ranks": {"0": "ended", "1": "ended"}}')
    assert_gap(folder, "rank_missing", "no journal")


@pytest.mark.parametrize(("ending", "code"), [("sys.exit(5)", 5), ("os.kill(os.getpid(), 9)", -9)])
def test_a_program_that_failed_is_said_to_have_and_its_journal_is_whole(out, ending, code):
    explain(f"{GROWS}; {ending}", "-o", out, code=code)
    assert "1000 MiB, within the budget of 2048 MiB so far (the program failed)" in show(out).splitlines()[0]
    assert "--strict fails: the program failed" in show(out, "--strict", code=3)
    show(out, "--strict", budget="999MiB", code=1)


def test_a_program_that_still_runs_or_was_killed_with_the_command_is_said_to(out):
    script = "cuda.alloc(1 << 40, -1); print(flush=True); sys.stdin.read()"
    command = [PROGRAM, "explain", "-o", out, "--", *program(script)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as running:
        running.stdout.readline()
        assert "the program is still running" in show(out)
        show(out, "--strict", code=3)
        running.kill()
    assert "the program was killed" in show(out)
    show(out, "--strict", code=3)


def test_a_program_without_cuda_passes_unless_strict():
    assert "held no GPU memory" in cumemlab("explain", "--budget", "1", "--", "true").stderr
    cumemlab("explain", "--budget", "1", "--strict", "--", "true", code=3)
    explain("", "--budget", "2GiB", "--strict")


def test_a_file_name_that_is_not_utf8_costs_nothing(tmp_path):
    script = bytes(tmp_path) + b"/tr\xe4in.py"
    Path(script.decode(errors="surrogateescape")).write_text(program(GROWS)[-1])
    command = [PROGRAM, "explain", "--sites", "--budget", "200MiB", "--", sys.executable, script]
    done = subprocess.run(command, capture_output=True, check=False)
    assert (done.returncode, done.stderr.split(b",")[0]) == (1, b"cumemlab: the peak was 1000 MiB")


@pytest.mark.parametrize(("ending", "code"), [("os.kill(os.getpid(), 9)", -9), ("os._exit(0)", 0)])
def test_a_disk_that_blocks_holds_up_no_call_and_loses_nothing(tmp_path, monkeypatch, out, ending, code):
    (tmp_path / "gate").touch()
    monkeypatch.setenv("SLOW_DISK_GATE", str(tmp_path / "gate"))
    script = f"""
        for size in range(1, 4000):
            cuda.free(cuda.whole_pages(size * 2 * MIB), size * 2 * MIB)
        cumemlab.mark("grown")
        cuda.whole_pages(20 * MIB)
        cumemlab.ledger()
        assert not [name for name in os.listdir("{out}") if name.startswith("process-")]
        {ending}
    """
    command = ["env", f"LD_PRELOAD={FAKES}/libslow_disk.so", *program(script)]
    told = cumemlab("explain", "-o", out, "--", *command, code=code).stderr
    assert "total (NVML) 8098.0 120.0 measured" in lines_of(told)
    assert "grown" in told
    show(out, budget="8098MiB")
