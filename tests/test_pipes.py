"""Input that comes through a pipe, is compressed, or has another name than the user gave it."""

import bz2
import gzip
import json
import lzma
import subprocess
from collections.abc import Callable
from pathlib import Path

import pytest
from conftest import PROGRAM, PROJECT, cumemlab, recorded_folder

# Longer than what is read at once.
LOG = b"Action,Pointer,Size,Stream\n" + b"allocate,0x10,4096,0\nfree,0x10,4096,0\n" * 5000
INPUTS = {
    "log": LOG,
    "utf16_log": LOG.decode().encode("utf-16"),
    "scenario": b"alloc a 78.9 GiB\n",
    "snapshot": (PROJECT / "tests/snapshots/out_of_memory.pickle").read_bytes(),
}


def replayed(file: Path | str, piped: bytes = b"", *more: str) -> dict[str, object]:
    command = [PROGRAM, "replay", file, "--model", "--format", "json", *more]
    done = subprocess.run(command, input=piped, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    return {**json.loads(done.stdout), "file": ""}


def shell(script: str, *arguments: Path) -> subprocess.CompletedProcess[str]:
    command = ["bash", "-c", script, PROGRAM, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress, bz2.compress])
def test_replay_reads_the_same_compressed_or_piped(
    tmp_path: Path, kind: str, pack: Callable[[bytes], bytes]
) -> None:
    packed = pack(INPUTS[kind])
    (tmp_path / "plain").write_bytes(INPUTS[kind])
    (tmp_path / "in.gz").write_bytes(packed)
    plain = replayed(tmp_path / "plain")
    assert replayed(tmp_path / "in.gz") == replayed("-", packed) == replayed("/dev/stdin", packed) == plain


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(LOG)[:-20], "cannot be decompressed"),
        (gzip.compress(LOG + b"resize,0x1,1,0\n" + LOG * 20), "in: line 10002: Action"),
        (b"\x28\xb5\x2f\xfd", "any compression but gzip"),
    ],
    ids=["cut", "bad_row", "zstd"],
)
def test_a_bad_compressed_log_is_named_with_its_cause(tmp_path: Path, content: bytes, cause: str) -> None:
    (tmp_path / "in").write_bytes(content)
    assert cause in cumemlab("replay", tmp_path / "in", "--model", code=2).stderr


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ('yes | "$0" replay - --model', "line 1: unknown word"),
        ('yes | gzip | head -c 100000 | "$0" replay - --model', "line 1: unknown word"),
        ('yes | "$0" check -', "larger than the limit of 64 MiB"),
        ('truncate -s 9G "$1"; "$0" replay "$1" --model', "larger than the limit of 8 GiB"),
    ],
)
def test_an_endless_input_is_refused(tmp_path: Path, script: str, cause: str) -> None:
    done = shell(script, tmp_path / "in")
    assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def test_the_name_that_rmm_was_given_finds_each_devices_log(tmp_path: Path) -> None:
    for device in (1, 3):
        (tmp_path / f"log.dev{device}.csv").write_bytes(LOG.replace(b"4096", b"%d" % device))
    first = replayed(tmp_path / "log.csv")
    assert first["peak_live"] == 1
    assert "log.dev1.csv" in str(first["notes"])
    assert replayed(tmp_path / "log.csv", b"", "--device", "3")["peak_live"] == 3
    assert "No such file" in cumemlab("replay", tmp_path / "log.txt", "--model", code=2).stderr


@pytest.mark.usefixtures("released_expectations")
def test_a_result_may_be_a_pipe(tmp_path: Path) -> None:
    old, new = (recorded_folder(branch) / "context_growth.json" for branch in (580, 595))
    assert shell('"$0" check --strict - < <(cat "$1")', old).returncode == 0
    compared = shell('"$0" compare <(cat "$1") <(cat "$2") --format csv', old, new)
    plain = shell('"$0" compare "$1" "$2" --format csv', old, new)
    assert (compared.returncode, compared.stdout) == (plain.returncode, plain.stdout)
    script = '"$0" bug context_growth <(cat "$1") <(cat "$2") --no-verify -o "$3"'
    reported = shell(script, old, new, tmp_path / "bug")
    assert reported.returncode == 0, reported.stderr
