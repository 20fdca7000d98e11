"""CI's decoys of NVIDIA's libraries notice a test that loads one."""

import os
import subprocess
import sys

import pytest
from conftest import PROJECT


@pytest.mark.parametrize("library", ["libcuda.so.1", "libnvidia-ml.so.1", "libcupti.so.13"])
@pytest.mark.parametrize(("variables", "code"), [({}, 1), ({"CUMEMLAB_TEST_HOLDS_GPU": "1"}, 0)])
def test_only_a_test_with_the_lock_may_load_one(library: str, variables: dict[str, str], code: int) -> None:
    done = subprocess.run(
        [PROJECT / ".ci/decoy", sys.executable, "-c", f"import ctypes; ctypes.CDLL({library!r})"],
        env=os.environ | {"CTEST_INTERACTIVE_DEBUG_MODE": "1"} | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, library in done.stderr) == (code, code == 1)
