"""Nothing is lost, and the right cause is named."""

import json
import os
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from conftest import PROGRAM, RELEASED, case_of, copy_recording, cumemlab, edit, recorded_folder

pytestmark = pytest.mark.usefixtures("released_expectations")


@pytest.fixture
def expected(tmp_path):
    return shutil.copytree(RELEASED / "expected", tmp_path / "expected")


def test_several_accepts_at_once_lose_nothing_and_keep_the_mode(tmp_path, expected):
    (expected / "context_growth.json").chmod(0o640)
    folders = [copy_recording(tmp_path / f"in{n}", "context_growth", gpu=f"GPU {n}") for n in range(8)]
    running = [subprocess.Popen([PROGRAM, "accept", each, "--expected", expected]) for each in folders]
    assert [each.wait() for each in running] == [0] * 8
    cumemlab("check", "--strict", *folders, "--expected", expected)
    assert (expected / "context_growth.json").stat().st_mode & 0o777 == 0o640
    assert {each.suffix for each in expected.iterdir()} == {".json"}


def test_accept_finishes_though_its_output_is_closed(tmp_path, expected):
    for experiment in ("context_growth", "device_heap", "stream_memory"):
        folder = copy_recording(tmp_path / "in", experiment, gpu="New")
    reading, writing = os.pipe()
    os.close(reading)
    subprocess.run(
        [PROGRAM, "accept", folder, "--expected", expected], stdout=writing, stderr=writing, check=False
    )
    cumemlab("check", "--strict", folder, "--expected", expected)


def test_accept_writes_nothing_if_it_cannot_write_everything(tmp_path, expected):
    for experiment in ("connection_limit", "pool_non_extension"):
        folder = copy_recording(tmp_path / "in", experiment, gpu="New")
    limited = ["bash", "-c", 'trap "" XFSZ; ulimit -f 12; exec "$@"', "bash"]
    done = subprocess.run([*limited, PROGRAM, "accept", folder, "--expected", expected], check=False)
    assert done.returncode == 3
    assert not any('"New"' in path.read_text() for path in expected.iterdir())


@pytest.mark.parametrize("path", sorted(recorded_folder().glob("*.json")), ids=lambda path: path.stem)
def test_a_sweep_that_dies_midway_is_an_error_in_that_case_alone(tmp_path, monkeypatch, path):
    monkeypatch.delenv("CUMEMLAB_PREFIX")

    def die(data):
        for case in data["cases"]:
            for repetition in case["repetitions"] if not case.get("control") else []:
                repetition.update(status="error", reason="it died", readings=repetition["readings"][:2])

    edit(copy_recording(tmp_path, path.stem) / path.name, die)
    done = cumemlab("check", tmp_path, "--expected", RELEASED / "expected", "--format", "json", code=3)
    readings = json.loads(done.stdout)["results"][0]["readings"]
    assert {each["verdict"] for each in readings} == {"ok", "error"}


@pytest.mark.parametrize("name", ["out.json", "device_heap.json"])
def test_the_commands_own_output_is_no_result(tmp_path, name):
    with (copy_recording(tmp_path, "stream_memory") / name).open("w") as output:
        subprocess.run(
            [PROGRAM, "check", "--strict", tmp_path, "--format", "json"], stdout=output, check=True
        )
    cumemlab("check", "--strict", tmp_path)


def test_an_unreadable_folder_or_a_loop_of_links_is_passed_over(tmp_path):
    (copy_recording(tmp_path, "stream_memory") / "private").mkdir(mode=0)
    (tmp_path / "loop").symlink_to("loop")
    as_a_user = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.getuid() == 0 else []
    subprocess.run([*as_a_user, PROGRAM, "check", "--strict", tmp_path], check=True)


def test_a_folders_name_stays_text(tmp_path):
    copy_recording(tmp_path / "plain", "stream_memory")
    name = os.fsdecode(b"n\xe9ud \x1b[2J \xc2\x9b1m \xef\xbf\xbf \xc3\xa9")
    copy_recording(tmp_path / name, "stream_memory", readings={("streams", "held[live=1]"): 1})
    for command in ("check", "compare"):
        for form in ("table", "markdown", "json", "csv", "junit"):
            text = cumemlab(command, tmp_path, "--format", form, code=1).stdout
            assert not set(text) & set("\x1b\x9b\uffff")
            assert form == "json" or "é" in text
        ElementTree.fromstring(text)
    assert "\x1b" not in cumemlab("check", "--format", "\x1b[2J", tmp_path, code=2).stderr


def test_junit_has_each_files_own_times(tmp_path):
    for node, seconds in (("a", 1.5), ("b", 2.25)):
        file = copy_recording(tmp_path / node, "stream_memory") / "stream_memory.json"
        edit(
            file,
            lambda data, seconds=seconds: case_of(data, "events")["repetitions"][0].update(seconds=seconds),
        )
    suites = ElementTree.fromstring(cumemlab("check", tmp_path, "--format", "junit").stdout)
    assert [suite.find("testcase[@name='events']").get("time") for suite in suites] == ["1.500", "2.250"]
    assert float(suites[0].get("time")) == pytest.approx(sum(float(each.get("time")) for each in suites[0]))
