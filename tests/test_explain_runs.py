"""Saved runs, budgets, jobs of several ranks, and journals that cannot be written."""

import csv
import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import HOSTILE, PROGRAM, PROJECT, RELEASED, cumemlab
from fake_gpu import explain, libraries, lines_of, program  # noqa: F401

sys.path.insert(0, str(PROJECT / "explain/python"))
import cumemlab as module


def saved(folder, script="cuda.whole_pages(20 * MIB)"):
    explain(script, "-o", folder)
    return folder


def test_a_budget_fails_a_program_that_itself_succeeded(tmp_path):
    script = "cuda.free(cuda.whole_pages(20 * MIB), 20 * MIB)"
    assert "within the budget" in explain(script, "--budget", "120 MiB", "-o", tmp_path / "out").stderr
    assert "2 MiB over the budget" in explain(script, "--budget", "118MiB", code=1).stderr.splitlines()[0]
    explain(script + "; sys.exit(5)", "--budget", "1", code=5)
    cumemlab("explain", "--show", tmp_path / "out", "--budget", "120MiB")
    cumemlab("explain", "--show", tmp_path / "out", "--budget", "118MiB", "--format", "json", code=1)
    assert (
        "ambiguous" in cumemlab("explain", "--budget", "1GB", "--", "touch", tmp_path / "ran", code=2).stderr
    )
    assert not (tmp_path / "ran").exists()


def test_two_runs_are_compared_by_row_and_site(tmp_path):
    first, same = saved(tmp_path / "a"), saved(tmp_path / "b")
    grown = saved(tmp_path / "c", "cuda.whole_pages(20 * MIB); cuda.stream(4 * MIB)")
    assert "agree" in cumemlab("explain", "--diff", first, same).stdout
    lines = cumemlab("explain", "--diff", first, grown, code=1).stdout.splitlines()
    assert "+4 MiB at the peak" in lines[0]
    assert "streams" in lines[1]
    assert "fake_cuda.py:" in lines[2]
    moved = saved(tmp_path / "d", "cuda.whole_pages(20 * MIB)")
    (journal,) = moved.glob("*.jsonl")
    journal.write_text(journal.read_text().replace(" in call", " in other"))
    found = json.loads(cumemlab("explain", "--diff", first, moved, "--format", "json", code=1).stdout)[
        "differences"
    ]
    assert all(each["site"] for each in found)
    cumemlab("explain", "--diff", RELEASED / "journals", first, "--format", "csv", code=1)
    cumemlab("explain", "--diff", first, code=2)


def test_every_format_and_python_give_the_same_peak_and_a_name_stays_text(tmp_path):
    run = saved(tmp_path / "out", f"cuda.whole_pages(20 * MIB); cumemlab.mark({'=1+1 ' + HOSTILE!r})")

    def shown(form, *more):
        return cumemlab("explain", "--show", run, "--format", form, *more).stdout

    assert json.loads(shown("json"))["processes"][0]["devices"][0]["peak"]["ledger"]["meter"] == 120 << 20
    for more in ([], ["--sites"]):
        rows = list(csv.DictReader(io.StringIO(shown("csv", *more))))
        assert sum(int(each["bytes"]) for each in rows if each["moment"] == "peak") == 120 << 20
        assert any(each["site"] for each in rows) == bool(more)
        assert rows[-1]["label"].startswith("'=1+1")
    assert "<script>" not in shown("markdown") + (run / "index.html").read_text()
    assert module.load(run).peak().total() == 120 << 20
    assert list(module.load(run).processes[0].marks()) == ["=1+1 " + HOSTILE]
    trace = json.loads((run / "trace.json").read_text())["traceEvents"]
    assert max(each["args"]["meter"] for each in trace if each["ph"] == "C") == 120


def test_python_loads_a_released_run_and_totals_by_any_name():
    peak = module.load(RELEASED / "journals").peak()
    assert peak.total(owner="cublas") == peak.total(owner="cuBLAS") == 70 << 20
    assert peak.total(item="context") + peak.total(item="allocations") == peak.total()
    with pytest.warns(UserWarning, match="choose from"):
        peak.total(item="contxt")
    rows = module.Ledger((module.Row(0, "plain", "CuPy", 1), module.Row(0, "vmm", "xla_cuda_plugin", 2)))
    assert (rows.total(owner="runtime"), rows.total(owner="JAX")) == (1, 2)


@pytest.mark.parametrize(
    ("job", "rank"),
    [
        ("SLURM_JOB_ID", "SLURM_PROCID"),
        ("PMIX_NAMESPACE", "OMPI_COMM_WORLD_RANK"),
        ("TORCHELASTIC_RUN_ID", "RANK"),
    ],
)
def test_a_jobs_late_ranks_join_its_folder(tmp_path, monkeypatch, job, rank):
    monkeypatch.setenv("CUMEMLAB_PYTHON", "/no/plots")
    monkeypatch.setenv(job, "41")
    for number in range(4):
        monkeypatch.setenv(rank, str(number))
        told = explain("cuda.whole_pages(2 * MIB)" if number == 3 else "", "-o", tmp_path / "out").stderr
    assert "ranks 0-2 are alike" in told
    assert told.count("unexplained") == 2
    assert "402.0 402.0 rank 0, rank 1, rank 2, rank 3" in " ".join(told.split())
    monkeypatch.delenv(rank)
    assert "holds an earlier run, of job 41" in explain("", "-o", tmp_path / "out", code=2).stderr


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ({"SLURM_JOB_ID": "1", "SLURM_PROCID": "0"}, {"SLURM_RESTART_COUNT": "1"}),
        ({"SLURM_JOB_ID": "1", "SLURM_PROCID": "0"}, {"SLURM_JOB_ID": "2"}),
        ({"MASTER_PORT": "1", "RANK": "0"}, {"TORCHELASTIC_RESTART_COUNT": "1"}),
        ({"MASTER_PORT": "1", "RANK": "0"}, {}),
        ({"JOB_COMPLETION_INDEX": "0"}, {}),
        ({"PET_NODE_RANK": "0"}, {}),
    ],
)
def test_a_restarted_rank_runs_and_keeps_the_earlier_attempt(tmp_path, monkeypatch, first, then):
    monkeypatch.setenv("CUMEMLAB_PYTHON", "/no/plots")
    for name, text in first.items():
        monkeypatch.setenv(name, text)
    explain("cuda.alloc(3000 * MIB, -1); os.kill(os.getpid(), 9)", "-o", tmp_path / "out", code=-9)
    (earlier,) = (tmp_path / "out").glob("*.jsonl")
    text = earlier.read_text()
    for name, value in then.items():
        monkeypatch.setenv(name, value)
    told = explain("cuda.whole_pages(20 * MIB)", "-o", tmp_path / "out").stderr
    assert told.startswith("cumemlab: the peak was 120 MiB in rank 0, restart 1,")
    assert "cuMemAlloc of 3000 MiB" in told
    assert earlier.read_text() == text
    cumemlab("explain", "--show", tmp_path / "out", "--budget", "120MiB", "--strict")


@pytest.mark.parametrize("trouble", ["out", "out/job.json"])
def test_a_rank_runs_whatever_is_wrong_with_its_folder(tmp_path, monkeypatch, trouble):
    monkeypatch.setenv("SLURM_PROCID", "0")
    (tmp_path / trouble).parent.mkdir(exist_ok=True)
    (tmp_path / trouble).write_text("in the way")
    told = explain("sys.exit(5)", "-o", tmp_path / "out", code=5).stderr.splitlines()
    assert "will not be kept" in told[0]
    assert "the peak was 100 MiB" in told[1]


def test_a_rank_that_is_not_the_last_reads_only_its_own_journals(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "1")
    (tmp_path / "job.json").write_text('{"format": 1, "job": "", "restarts": ".", "ranks": {"0": "running"}}')
    os.mkfifo(tmp_path / "process-1-1.jsonl")  # Reading it would never end.
    command = [PROGRAM, "explain", "-o", tmp_path, "--budget", "1GiB", "--", *program("")]
    assert (
        "The last rank"
        in subprocess.run(command, capture_output=True, text=True, check=True, timeout=200).stderr
    )


def test_of_ranks_that_run_together_the_last_prints_the_ledgers(tmp_path):
    def start(rank):
        variables = os.environ | {
            "SLURM_JOB_ID": "1",
            "SLURM_PROCID": str(rank),
            "CUMEMLAB_PYTHON": "/no/plots",
        }
        command = [
            PROGRAM,
            "explain",
            "-o",
            tmp_path / "out",
            "--",
            *program("print(flush=True); sys.stdin.read()"),
        ]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(command, env=variables, text=True, **pipes)

    ranks = [start(rank) for rank in range(6)]
    assert [each.stdout.readline() for each in ranks] == ["\n"] * 6
    told = [each.communicate()[1] for each in ranks]
    assert ["ranks 0-5 are alike" in each for each in told] == [False] * 5 + [True]
    assert "in rank 2" in told[2].splitlines()[0]


def test_a_journal_that_cannot_be_begun_is_a_loss_and_not_an_absence_of_cuda(tmp_path):
    command = ["sh", "-c", 'ulimit -f 0; exec "$@"', "sh", *program("")]
    told = cumemlab("explain", "-o", tmp_path / "out", "--", *command).stderr
    shown = cumemlab("explain", "--show", tmp_path / "out", "--budget", "1GiB", code=3).stdout
    for text in (told, shown):
        assert "used CUDA, but its ledger is lost" in text
        assert "File too large" in text


def test_a_process_that_cannot_reach_the_folder_is_heard_of():
    """As another user's cannot."""
    command = ["sh", "-c", 'CUMEMLAB_EXPLAIN_FOLDER=/absent exec "$@"', "sh", *program("")]
    assert "ledger is lost" in cumemlab("explain", "--", *command).stderr


def test_a_journal_that_catches_up_has_lost_nothing():
    script = """
        import resource
        _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, most))
        cuda.whole_pages(20 * MIB)
        while not any(name.endswith(".lost") for name in os.listdir(os.environ["CUMEMLAB_EXPLAIN_FOLDER"])):
            time.sleep(0.01)
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
    """
    assert explain(script).stderr.startswith("cumemlab: the peak was 120 MiB")


def test_one_bad_journal_hides_no_other(tmp_path):
    folder = Path(shutil.copytree(RELEASED / "journals", tmp_path / "run"))
    (folder / "process-2-2.jsonl").touch()
    shown = cumemlab("explain", "--show", folder).stdout
    assert "process-2-2.jsonl is empty" in shown
    assert "total (NVML) 824.0 824.0 measured" in lines_of(shown)
    (folder / "process-3-3.jsonl").write_text("{}\n")
    assert "total (NVML) 824.0 824.0 measured" in lines_of(
        cumemlab("explain", "--show", folder, code=2).stdout
    )


def test_a_folder_that_cannot_be_written_to_is_shown_all_the_same(tmp_path):
    folder = Path(shutil.copytree(RELEASED / "journals", tmp_path / "run"))
    (folder / "timeline.json").mkdir()  # Root could write to a read-only folder.
    done = cumemlab("explain", "--show", folder)
    assert "total (NVML)" in done.stdout
    assert "were not saved" in done.stderr
