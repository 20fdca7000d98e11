"""A command that is interrupted or fails leaves no litter, and no mix of old and new files."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import PROGRAM, PROJECT, RELEASED, cumemlab, recorded_folder

STORY = PROJECT / "experiments/scenarios/two_holes.scenario"
RESULT = recorded_folder() / "context_growth.json"
COMMANDS: dict[str, list[str | Path]] = {
    "replay": ["replay", STORY, "--model", "--shrink", "--overwrite"],
    "report": ["report", RESULT],
    "bug": ["bug", "context_growth", RELEASED / "results", "--no-verify", "--overwrite"],
}
# It writes where the plots would go, and then does as the test says.
DRAW = """
import pathlib, sys, time
if "--check" not in sys.argv:
    output = pathlib.Path(sys.argv[sys.argv.index("--output") + 1])
    plot = output if output.suffix == ".png" else output / "context_growth.png"
    plot.write_text(str(time.time_ns()))
"""


class Scene:
    def __init__(self, folder: Path) -> None:
        self.folder, self.out, self.temporary = folder, folder / "kept/out", folder / "tmp"
        self.temporary.mkdir()
        self.draw_and("pass")

    def draw_and(self, then: str) -> None:
        (self.folder / "python").write_text(f"#!{sys.executable}{DRAW}    {then}\n")
        (self.folder / "python").chmod(0o755)

    def run(self, command: str, code: int | None = None) -> str:
        usual = 1 if command == "replay" else 0
        return str(cumemlab(*COMMANDS[command], "-o", self.out, code=usual if code is None else code).stderr)

    def mark_as_old(self) -> dict[str, bytes]:
        for name in self.files():
            (self.out.parent / name).write_text("old")
        return self.files()

    def files(self) -> dict[str, bytes]:
        kept = self.out.parent
        return {str(each.relative_to(kept)): each.read_bytes() for each in kept.rglob("*") if each.is_file()}


@pytest.fixture
def scene(tmp_path: Path, monkeypatch: pytest.MonkeyPatch, released_expectations: None) -> Scene:
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("CUMEMLAB_PYTHON", str(tmp_path / "python"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    return Scene(tmp_path)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_nothing_behind(scene: Scene, command: str, number: int) -> None:
    scene.run(command)
    before = scene.mark_as_old()
    drawing = scene.folder / "drawing"
    scene.draw_and(f"open({str(drawing)!r}, 'w'); time.sleep(600)")
    process = subprocess.Popen(["env", "--default-signal", PROGRAM, *COMMANDS[command], "-o", scene.out])
    while not drawing.exists() and process.poll() is None:
        time.sleep(0.02)
    assert list(scene.temporary.iterdir())
    process.send_signal(number)
    assert process.wait() == -number
    assert not list(scene.temporary.iterdir())
    assert scene.files() == before


def test_a_closed_pipe_leaves_nothing_behind(scene: Scene) -> None:
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([PROGRAM, "replay", STORY, "--model"], stdout=writing, check=False)
    assert done.returncode == -signal.SIGPIPE
    assert not list(scene.temporary.iterdir())


def test_under_nohup_a_hangup_is_still_ignored(scene: Scene) -> None:
    process = subprocess.Popen(
        ["env", "--ignore-signal=HUP", PROGRAM, "replay", "-", "--model"], stdin=subprocess.PIPE
    )
    assert process.stdin
    process.stdin.write(b"sync\n" * 100_000)
    process.send_signal(signal.SIGHUP)
    process.communicate()
    assert process.returncode == 0


@pytest.mark.parametrize("command", COMMANDS)
def test_a_failure_to_draw_replaces_nothing(scene: Scene, command: str) -> None:
    scene.run(command)
    before = scene.mark_as_old()
    scene.draw_and("sys.exit(1)")
    scene.run(command, code=3)
    assert scene.files() == before


@pytest.mark.parametrize("command", ["replay", "bug"])
def test_a_file_that_cannot_be_replaced_keeps_the_others_too(scene: Scene, command: str) -> None:
    scene.run(command)
    (scene.out / "repro.cu").unlink()
    (scene.out / "repro.cu").mkdir()
    before = scene.mark_as_old()
    assert "repro.cu: Is a directory" in scene.run(command, code=3)
    assert scene.files() == before


@pytest.mark.parametrize("command", ["replay", "bug"])
def test_an_earlier_plot_does_not_stay_beside_a_new_report(scene: Scene, command: str) -> None:
    scene.run(command)
    scene.mark_as_old()
    (scene.out / "mine.png").write_text("mine")
    (scene.folder / "python").unlink()
    scene.run(command)
    assert b"old" not in scene.files().values()
    assert (scene.out / "mine.png").exists()


def test_a_report_on_another_experiment_is_replaced_whole(scene: Scene) -> None:
    scene.run("bug")
    scene.mark_as_old()
    (scene.folder / "python").unlink()
    cumemlab("bug", "pool_fragmentation", *COMMANDS["bug"][2:], "-o", scene.out)
    assert b"old" not in scene.files().values()


def test_with_nothing_to_shrink_an_earlier_result_stays_whole(scene: Scene) -> None:
    scene.run("replay")
    before = scene.mark_as_old()
    assert "left as it was" in cumemlab(*COMMANDS["replay"], "--limit", "78.9GiB", "-o", scene.out).stdout
    assert scene.files() == before
