"""Which toolkit `./quickstart` chooses, and what it makes a wheel with. Every tool is a stand-in."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import PROJECT

if Path("/proc/driver/nvidia").exists() or Path("/usr/local/cuda-12").exists():
    pytest.skip("this machine's own driver or toolkit would take part", allow_module_level=True)

STAND_INS = {
    "nvcc": 'echo "Cuda compilation tools, release 13.0, V13.0.88"',
    "cmake": 'echo "built with $CUDACXX"; exit 1',
    "micromamba": 'echo "$*"; install -D bin/nvcc "$4/bin/nvcc"; sed -i s/13.0/12.9/g "$4/bin/nvcc"',
}


def write_script(path: Path, script: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


@pytest.fixture
def quickstart(tmp_path):
    for folder in ("bin", "cmake", "old"):
        (tmp_path / folder).mkdir()
    shutil.copy(PROJECT / "quickstart", tmp_path)
    (tmp_path / "cmake/libraries.txt").write_text("# none\n")
    (tmp_path / "old/libcuda.so.570.86.10").touch()
    for name, script in STAND_INS.items():
        write_script(tmp_path / "bin" / name, script)
    plain = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "CUMEMLAB_PYTHON": "true"}
    return lambda *words, **variables: subprocess.run(
        ["./quickstart", *words],
        cwd=tmp_path,
        env=plain | variables,
        capture_output=True,
        text=True,
        check=False,
    )


def test_cuda_13_serves_where_no_older_driver_is_named(quickstart, tmp_path):
    assert f"built with {tmp_path}/bin/nvcc" in quickstart("build").stderr


@pytest.mark.parametrize(
    ("words", "variables"),
    [
        (["build"], {"CUMEMLAB_OLDEST_DRIVER": "535"}),
        (["run", "--driver", "installed", "--driver", "old"], {}),
        (["run", "--driver=old"], {}),
        (["run"], {"CUMEMLAB_DRIVER": "old"}),
    ],
)
def test_an_older_driver_gets_cuda_12(quickstart, tmp_path, words, variables):
    told = quickstart(*words, **variables).stderr
    assert "cuda-version=12.9" in told
    assert f"built with {tmp_path}/.toolkit/bin/nvcc" in told


def test_a_cuda_version_is_not_taken_for_a_driver(quickstart):
    done = quickstart("build", CUMEMLAB_OLDEST_DRIVER="12.2")
    assert (done.returncode, "such as 535" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("lacking", "fetched", "has_cupti"),
    [("nothing", "13.0", True), ("=13.0*cupti", "13.1", True), ("cupti", "13.0", False)],
)
def test_a_toolkit_is_fetched_with_the_cupti_of_its_own_version(
    quickstart, tmp_path, lacking, fetched, has_cupti
):
    write_script(tmp_path / "nvcc", STAND_INS["nvcc"])
    write_script(tmp_path / "bin/nvcc", "exit 1")
    fetch = 'echo "$*" >fetched; install -D nvcc "$4/bin/nvcc"'
    write_script(tmp_path / "bin/micromamba", f'case "$*" in *{lacking}*-dev) exit 1; esac; {fetch}')
    assert f"built with {tmp_path}/.toolkit/bin/nvcc" in quickstart("build", CUDA_HOME="/absent").stderr
    packages = (tmp_path / "fetched").read_text()
    assert (f"cuda-version={fetched}" in packages, "cuda-cupti-dev" in packages) == (True, has_cupti)


@pytest.mark.parametrize(
    ("words", "folder"), [([], "dist"), (["-w", "here"], "here"), (["--wheel-dir=here"], "here")]
)
def test_only_auditwheel_delivers_the_wheel(quickstart, tmp_path, words, folder):
    write_script(tmp_path / ".wheel-tools/bin/python", 'echo "with $CMAKE_TOOLCHAIN_FILE"')
    write_script(tmp_path / ".wheel-tools/bin/auditwheel", 'echo "$*"; exit "${REFUSES:-0}"')
    done = quickstart("wheel", *words)
    assert (done.returncode, "cmake/manylinux.cmake" in done.stdout) == (0, True)
    assert re.search(rf"repair --plat manylinux_2_28_.* --wheel-dir \S*{folder} ", done.stdout)
    assert quickstart("wheel", *words, REFUSES="1").returncode == 3


def test_without_conda_forge_the_wheel_is_for_this_machine_and_says_so(quickstart, tmp_path):
    write_script(tmp_path / "bin/micromamba", "exit 1")
    done = quickstart("wheel")
    assert (done.returncode, "needs this machine's glibc" in done.stderr) == (0, True)
