"""Reads each output format back with an independent parser."""

import csv
import io
import json
from xml.etree import ElementTree

import pytest
from conftest import HOSTILE, RESULTS, copy_recording, cumemlab, recorded_folder

pytestmark = pytest.mark.usefixtures("released_expectations")
ALTERED = {("lazy", "handle"): 70 << 20}


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.fixture
def altered(tmp_path):
    return copy_recording(tmp_path / "altered", "context_growth", readings=ALTERED)


def test_csv_has_one_row_for_every_reading_with_sizes_in_bytes():
    recorded = {
        (data["experiment"], case["name"], each["name"]): each
        for data in (json.loads(path.read_text()) for path in recorded_folder().glob("*.json"))
        for case in data["cases"]
        for repetition in case["repetitions"]
        for each in repetition["readings"]
    }
    rows = rows_of(cumemlab("check", recorded_folder(), "--format", "csv").stdout)
    assert list(rows[0])[:8] == ["gpu", "driver", "experiment", "case", "reading", "value", "unit", "verdict"]
    assert len(rows) == len(recorded)
    for row in rows:
        reading = recorded[row["experiment"], row["case"], row["reading"]]
        assert (row["unit"], row["verdict"]) == (reading["unit"], "ok")
        assert row["value"] == str(reading["value"]) or row["unit"] in ("seconds", "ratio")


def test_an_altered_reading_is_named_in_every_format(altered):
    def output(name):
        return cumemlab("check", altered, "--format", name, code=1).stdout

    for name in ("table", "markdown"):
        for part in (
            "context_growth / lazy / handle",
            "68 MiB",
            "70 MiB",
            "cumemlab run context_growth --case lazy",
        ):
            assert part in output(name)
    assert [row["reading"] for row in rows_of(output("csv")) if row["verdict"] != "ok"] == ["handle"]
    readings = json.loads(output("json"))["results"][0]["readings"]
    assert [(each["reading"], each["value"]) for each in readings if each["verdict"] != "ok"] == [
        ("handle", 70 << 20)
    ]
    suite = ElementTree.fromstring(output("junit")).find("testsuite")
    assert suite.get("failures") == "1"
    assert "handle: expected 68 MiB, observed 70 MiB" in suite.find("testcase[@name='lazy']/failure").text


def test_compare_shows_the_altered_reading_alone_in_every_format(altered):
    def output(name):
        return cumemlab(
            "compare", recorded_folder() / "context_growth.json", altered, "--format", name, code=1
        ).stdout

    assert "1 difference in" in output("table")
    assert "| context_growth | lazy | handle | 68 MiB | **70 MiB** | +2 MiB |" in output("markdown")
    assert [(row["reading"], row["before"], row["after"]) for row in rows_of(output("csv"))] == [
        ("handle", str(68 << 20), str(70 << 20))
    ]
    assert [each["reading"] for each in json.loads(output("json"))["series"][0]["differences"]] == ["handle"]
    assert len(ElementTree.fromstring(output("junit")).findall(".//failure")) == 1


def test_a_folder_equals_itself():
    for folder in (RESULTS, recorded_folder()):
        assert "No reading differs" in cumemlab("compare", folder, folder).stdout
    assert "nothing to compare" in cumemlab("compare", recorded_folder(), code=2).stderr


def test_a_warning_comes_before_the_table_of_differences(tmp_path):
    other = copy_recording(tmp_path, "context_growth", readings=ALTERED, cublas="14.0.0")
    text = cumemlab("compare", recorded_folder(), other, "--all", code=1).stdout
    assert text.index("Warning") < text.index("1 difference")


def test_a_new_driver_is_told_what_it_was_judged_against(tmp_path):
    newer = copy_recording(tmp_path, "context_growth", 595, driver="620.10.01")
    for name in ("table", "markdown", "json", "csv", "junit"):
        assert "595.45.04" in cumemlab("check", newer, "--strict", "--format", name).stdout


def test_strict_turns_unrecorded_into_a_junit_failure(tmp_path):
    other = copy_recording(tmp_path, "context_growth", gpu="Another GPU")
    assert "<failure" not in cumemlab("check", other, "--format", "junit").stdout
    assert "<failure" in cumemlab("check", other, "--format", "junit", "--strict", code=1).stdout


@pytest.mark.parametrize("gpu", [HOSTILE, '=1+1,"a"|b', "@x\x1b[31m & y"])
def test_a_gpu_name_stays_text(tmp_path, gpu):
    before = copy_recording(tmp_path / "before", "context_growth", gpu=gpu)
    after = copy_recording(tmp_path / "after", "context_growth", readings=ALTERED, gpu=gpu)
    shown = gpu.replace("\x1b", "?")
    for command, code in ((["check", before], 0), (["compare", before, after], 1)):
        output = {
            name: cumemlab(*command, "--format", name, code=code).stdout
            for name in ("table", "markdown", "json", "csv", "junit")
        }
        assert shown in output["table"]
        assert json.dumps(gpu) in output["json"]
        assert rows_of(output["csv"])[0]["gpu"] == ("'" + shown if gpu[0] in "=@" else shown)
        assert shown in ElementTree.fromstring(output["junit"]).find("testsuite").get("name")
        assert not any(raw in output["markdown"] for raw in ("<script", " $x", '"|b', "\x1b", " & "))
