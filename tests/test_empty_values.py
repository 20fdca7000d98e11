"""An unset variable in a script must not turn an option off."""

import re

import pytest
from conftest import RESULTS, cumemlab

COMMANDS = [
    "list",
    "show",
    "doctor",
    "run",
    "check",
    "accept",
    "compare",
    "report",
    "bug",
    "replay",
    "explain",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_refuses_an_empty_value(command):
    options = re.findall(
        r"^  (?:-\w,)?(--[\w-]+) (?!Needs|Excludes)[A-Za-z].*$",
        cumemlab(command, "--help").stdout,
        re.MULTILINE,
    )
    assert options or command == "show"
    for option in options:
        values = ["a", ""] if option in ("--between", "--diff") else [""]
        for words in ([option, *values], [f"{option}=", "1"]):
            assert f"{option}: the value is empty" in cumemlab(command, *words, code=2).stderr


@pytest.mark.parametrize("command", sorted(set(COMMANDS) - {"doctor", "explain"}))
def test_so_does_every_positional_argument(command):
    assert "the value is empty" in cumemlab(command, "", code=2).stderr


def test_even_after_one_that_is_not_empty():
    assert "RESULTS: the value is empty" in cumemlab("check", RESULTS, "", code=2).stderr


def test_a_programs_words_and_a_variables_value_may_be_empty():
    assert cumemlab("explain", "--", "printf", "[%s]", "", "--budget=").stdout.startswith("[][--budget=]")
    for words in (["--env", "NAME="], ["--env=NAME="]):
        assert "--resume needs" in cumemlab("run", *words, "--resume", code=2).stderr
