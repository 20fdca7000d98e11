"""Many runs in one folder: equal ones are shown together, and the odd one is named."""

import csv
import io
import json
from xml.etree import ElementTree

import pytest
from conftest import HOSTILE, copy_recording, cumemlab, require_package

require_package("matplotlib")
pytestmark = pytest.mark.usefixtures("released_expectations")
ODD = {("lazy", "handle"): 70 << 20}
UNRECORDED = "Another GPU"


def fleet(folder, odd, size=4, **environment):
    for node in range(size):
        readings = ODD if node in odd else None
        copy_recording(folder / f"node{node}/gpu0", "context_growth", readings=readings, **environment)
    return folder


def test_equal_runs_are_one_group_and_another_driver_is_another(tmp_path):
    copy_recording(fleet(tmp_path, odd=[]) / "node9/gpu0", "context_growth", branch=590)
    text = cumemlab("check", tmp_path).stdout
    assert text.count("NVIDIA H100") == 2
    assert "4 runs: node0/gpu0, node1/gpu0, node2/gpu0, node3/gpu0" in text
    assert "node9/gpu0" in text
    assert "disagree" not in text
    assert "Runs in the same environment agree" in cumemlab("compare", tmp_path).stdout


@pytest.mark.parametrize("command", ["check", "compare"])
@pytest.mark.parametrize("form", ["table", "markdown", "json", "csv", "junit"])
def test_the_odd_node_is_named_even_on_an_unrecorded_gpu(tmp_path, command, form):
    text = cumemlab(command, fleet(tmp_path, odd=[2], gpu=UNRECORDED), "--format", form, code=1).stdout
    if form == "json":
        found = [" ".join(map(str, each.values())) for each in json.loads(text)["dissents"]]
    elif form == "junit":
        cases = ElementTree.fromstring(text).iterfind(".//testcase[failure]")
        found = [each.get("name") + each[0].get("message") for each in cases]
    else:
        found = [line for line in text.splitlines() if "of 4 runs" in line]
    assert len(found) == 1
    assert "node2/gpu0" in found[0]
    assert "68 MiB in 3 of 4 runs" in found[0]


def test_a_node_that_lacks_what_most_have_is_named(tmp_path):
    for node in (0, 1, 3):
        copy_recording(fleet(tmp_path, odd=[]) / f"node{node}/gpu0", "stream_memory")
    copy_recording(tmp_path / "node0/gpu0", "device_heap")
    for command in (["check"], ["compare"], ["compare", tmp_path]):
        lines = [" ".join(each.split()) for each in cumemlab(*command, tmp_path, code=3).stdout.splitlines()]
        (found,) = {line for line in lines if "of 4 runs" in line}
        assert found.startswith("node2/gpu0")
        assert found.endswith("stream_memory 4 cases missing completed in 3 of 4 runs")


@pytest.mark.parametrize(("failed", "message"), [([1], "peers: node1/gpu0"), (range(4), "Some cases failed")])
def test_a_failed_case_is_not_agreement(tmp_path, failed, message):
    fleet(tmp_path, odd=[])
    for node in failed:
        path = tmp_path / f"node{node}/gpu0/context_growth.json"
        path.write_text(path.read_text().replace('"completed"', '"error"', 1))
    text = cumemlab("compare", tmp_path, code=3).stdout
    assert message in text
    assert "agree on all" not in text


@pytest.mark.parametrize("form", ["table", "json", "csv", "junit"])
def test_runs_that_all_failed_are_not_bad_input(tmp_path, form):
    for path in fleet(tmp_path, odd=[], size=2).rglob("*.json"):
        path.write_text(path.read_text().replace('"completed"', '"error"'))
    text = cumemlab("compare", tmp_path, "--format", form, code=3).stdout
    assert form != "junit" or ElementTree.fromstring(text).find(".//error") is not None


def test_a_change_that_all_share_is_shown_once_and_is_no_dissent(tmp_path):
    text = cumemlab("check", fleet(tmp_path, odd=range(12), size=12), code=1).stdout
    assert text.count("changed: context_growth / lazy / handle") == 1
    assert "and 4 more" in text
    assert "disagree" not in text


def test_with_no_majority_both_sides_are_named(tmp_path):
    text = cumemlab("check", fleet(tmp_path, odd=[1], size=2), "--format", "csv", code=1).stdout
    rows = [row for row in csv.DictReader(io.StringIO(text)) if row["peers"]]
    assert [(row["run"], row["peers"]) for row in rows] == [
        (f"node{n}/gpu0", "no majority in 2 runs") for n in (0, 1)
    ]


def test_a_fleet_does_not_differ_from_itself_by_having_an_odd_node(tmp_path):
    fleet(tmp_path, odd=[2])
    assert "disagree with their peers: node2/gpu0" in cumemlab("compare", tmp_path, tmp_path).stdout


def test_the_page_names_the_odd_node_as_text(tmp_path):
    name = HOSTILE.replace("/", "")
    copy_recording(fleet(tmp_path / "in", odd=[]) / name, "context_growth", readings=ODD)
    cumemlab("report", tmp_path / "in", "-o", tmp_path / "out")
    page = (tmp_path / "out/index.html").read_text()
    assert "disagree with their peers: &lt;script&gt;" in page
    assert "5 runs" in page
    assert "<script>" not in page
