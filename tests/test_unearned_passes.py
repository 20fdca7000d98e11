"""Whatever is missing is named, and fails --strict."""

import json
import shutil
from xml.etree import ElementTree

import pytest
from conftest import RELEASED, case_of, copy_recording, cumemlab, edit, recorded_folder

pytestmark = pytest.mark.usefixtures("released_expectations")


def fleet(folder, size, experiments=("context_growth", "stream_memory")):
    for node in range(size):
        for experiment in experiments:
            copy_recording(folder / f"node{node}/gpu0", experiment)
    return folder


def assert_only_strict_fails(words, *arguments, code=3):
    for form in ("table", "markdown", "json", "csv", "junit"):
        lenient = cumemlab(*arguments, "--format", form)
        assert words in lenient.stdout.replace("\\", "") + lenient.stderr
        strict = cumemlab(*arguments, "--format", form, "--strict", code=code)
    assert ElementTree.fromstring(strict.stdout).find(".//error") is not None
    assert ElementTree.fromstring(lenient.stdout).find(".//error") is None


@pytest.mark.parametrize("empty", ["node2/gpu0", "node2", "node1/gpu1"])
def test_an_empty_run_in_a_fleet(tmp_path, empty):
    for other in ("report", "logs", "node0/gpu0/report"):
        (fleet(tmp_path, 2) / other).mkdir()
    cumemlab("check", "--strict", tmp_path)
    (tmp_path / empty).mkdir(parents=True)
    assert_only_strict_fails(empty.removesuffix("/gpu0") + ": this folder holds no result", "check", tmp_path)


@pytest.mark.parametrize(
    ("stopped", "lost"), [(2, "stream_memory"), (2, "context_growth"), (3, "stream_memory")]
)
def test_runs_without_a_plan_that_stopped_early(tmp_path, stopped, lost):
    fleet(tmp_path, 4)
    for node in range(stopped):
        (tmp_path / f"node{node}/gpu0/{lost}.json").unlink()
    assert_only_strict_fails(f"{lost} has no result, though {4 - stopped} of 4", "check", tmp_path)


def test_naming_every_result_of_a_folder_heeds_its_plan(tmp_path, monkeypatch):
    run = fleet(tmp_path, 1) / "node0/gpu0"
    plan = {"format": 1, "gpu_mark": "0000", "planned": {"device_heap": ["malloc"]}, "skipped": {}}
    (run / "run.plan").write_text(json.dumps(plan))
    files = sorted(run.glob("*.json"))
    (run / "notes.json").write_text("{}")
    words = "device_heap was planned"
    assert_only_strict_fails(words, "check", *files)
    assert cumemlab("check", run, *files).stdout.count(words) == 1
    newer = copy_recording(tmp_path / "newer", "stream_memory", driver="620.10.01")
    copy_recording(newer, "context_growth", driver="620.10.01")
    assert_only_strict_fails(words, "compare", *files, *newer.glob("*.json"))
    monkeypatch.chdir(run)
    assert_only_strict_fails(words, "check", *(each.name for each in files))

    cumemlab("check", "--strict", files[0])
    files[1].write_text('{"format": 2, "experiment": "stream_')
    cumemlab("check", "--strict", files[0])


def skip_events(folder, reason):
    skipped = [{"status": "skipped", "reason": reason, "seconds": 0, "readings": []}]
    edit(
        copy_recording(folder, "stream_memory") / "stream_memory.json",
        lambda data: case_of(data, "events").update(repetitions=skipped),
    )
    return folder


@pytest.mark.parametrize(
    "reason",
    ["needs 1024 MiB of device memory, and 9 MiB are free", "too little device memory is free for a context"],
)
def test_a_case_skipped_for_want_of_memory_and_not_of_a_feature(tmp_path, reason):
    assert_only_strict_fails("events was skipped", "check", skip_events(tmp_path, reason))
    assert_only_strict_fails("events was skipped", "compare", tmp_path, tmp_path)
    cumemlab("check", "--strict", skip_events(tmp_path, "this GPU has no memory pools"))


def test_a_result_that_is_a_dangling_link(tmp_path):
    (copy_recording(tmp_path, "stream_memory") / "device_heap.json").symlink_to("gone")
    assert_only_strict_fails("device_heap.json: this link leads to no result", "check", tmp_path)


def test_a_gpu_that_is_absent_afterwards(tmp_path):
    assert_only_strict_fails(
        "NVIDIA H200 is absent", "compare", RELEASED / "results", recorded_folder(), code=1
    )
    cumemlab("compare", "--strict", recorded_folder().parent, recorded_folder())
    before, after = fleet(tmp_path / "before", 3), fleet(tmp_path / "after", 2)
    assert_only_strict_fails("in node2/gpu0 is absent", "compare", before, after, code=1)


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"case": "nodes_1[ndoes=7]"}, "unknown parameter"),
        ({"case": "nodes_1[nodes=0]"}, "nodes cannot be"),
        ({"case": "nodes_1[nodes=1]"}, "that case is called nodes_1"),
        ({"case": "nodes_1[nodes = 7]"}, "that case is called nodes_1[nodes=7]"),
        ({"case": "nodes_*[nodes=7]"}, "takes no wildcard"),
        ({"case": "no_graph[nodes=7]"}, "parameters alone"),
        ({"drivers": "13.0"}, "names a CUDA version"),
        ({"drivers": "<470"}, "needs driver 525"),
        ({"case": "nodes_1[nodes=7]", "drivers": ">=700"}, None),
    ],
)
def test_a_rule_that_can_never_apply(tmp_path, rule, words):
    file = shutil.copy(RELEASED / "expected/graph_reservation.json", tmp_path)
    added = {"says": "", "case": "nodes_1", "reading": "after_capture", "equals": 0} | rule
    edit(tmp_path / file, lambda data: data["behaviours"].append(added))
    check = ("check", recorded_folder() / "graph_reservation.json", "--expected", tmp_path)
    if words:
        assert_only_strict_fails(words, *check, code=1)
    else:
        assert json.loads(cumemlab(*check, "--strict", "--format", "json").stdout)["warnings"] == []
