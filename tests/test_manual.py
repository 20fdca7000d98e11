"""The manual's links lead somewhere, and its commands that need no GPU print what it shows."""

import os
import re
import subprocess

import pytest
from conftest import PROGRAM, PROJECT

PAGES = [PROJECT / "README.md", *sorted((PROJECT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^```.*?^```$", re.DOTALL | re.MULTILINE)
RUNNABLE = re.compile(r"<!-- no GPU needed -->\n```console\n(.*?)^```$", re.DOTALL | re.MULTILINE)
SESSIONS = [
    pytest.param(session, id=f"{page.stem}-{number}")
    for page in PAGES
    for number, session in enumerate(RUNNABLE.findall(page.read_text()), 1)
]


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCED.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_in(target)):
            broken.append(link)
    return broken


def lines_not_printed(session, folder):
    """In what a session shows, "..." stands for text that is left out."""
    for each in PROJECT.iterdir():
        if each.is_dir() and each.name != "runs":  # The commands write there.
            (folder / each.name).symlink_to(each)
    missing = []
    for step in re.split(r"^\$ ", session.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
        command, *shown = step.splitlines()
        printed = subprocess.run(
            ["bash", "-c", command],
            cwd=folder,
            env=os.environ | {"PATH": f"{PROGRAM.parent}:{os.environ['PATH']}"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        ).stdout
        printed = " ".join(printed.split())
        for line in shown:
            if not all(" ".join(part.split()) in printed for part in line.split("...")):
                missing.append(line)
    return missing


def test_every_link_leads_somewhere():
    assert {str(page): broken_links(page) for page in PAGES if broken_links(page)} == {}


def test_the_readme_lists_every_page():
    readme = (PROJECT / "README.md").read_text()
    assert [
        page.name for page in (PROJECT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme
    ] == []


@pytest.mark.parametrize("session", SESSIONS)
def test_a_command_prints_what_the_manual_shows(tmp_path, session):
    assert lines_not_printed(session, tmp_path) == []


def test_a_broken_link_and_a_stale_line_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `page`\n[a](#a-page) [b](#no-page) [c](gone.md) [d](page.md)\n")
    assert broken_links(page) == ["#no-page", "gone.md"]
    assert lines_not_printed("$ echo one two\none ...\nthree\n", tmp_path) == ["three"]
