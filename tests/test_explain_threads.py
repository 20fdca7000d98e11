"""Threads, forks and exits in the middle of a call. The sanitizers' builds run this file too."""

import json

import pytest
from conftest import cumemlab
from fake_gpu import FAKES, libraries, sanitized  # noqa: F401


@pytest.mark.parametrize("options", [[], ["--stalls", "--record", "--events"]])
@pytest.mark.parametrize(
    ("ending", "code"), [("return", 0), ("thread", 0), ("_exit", 0), ("callback", 7), ("kill", -9)]
)
def test_the_journal_is_whole_however_the_program_ends(tmp_path, monkeypatch, options, ending, code):
    monkeypatch.setenv("CUMEMLAB_PYTHON", "/no/plots")
    out = tmp_path / "out"
    told = cumemlab(
        "explain", "-o", out, *options, "--", *sanitized(FAKES / "hard_program", ending), code=code
    ).stderr
    assert "Sanitizer" not in told
    shown = json.loads(cumemlab("explain", "--show", out, "--format", "json").stdout)
    assert shown["gaps"] == []
    (process,) = shown["processes"]
    assert 1100 << 20 <= process["devices"][0]["peak"]["ledger"]["meter"] <= 1108 << 20
