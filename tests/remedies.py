"""Writes each phenomenon's "What to do" from the `remedy` in its expectations: python3 tests/remedies.py"""

import json
import re
import textwrap
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent
HEADING = "## What to do\n\n<!-- tests/remedies.py writes this from the experiment's expectations. -->\n"


def with_remedy(page: Path, text: str) -> str:
    remedy = json.loads((PROJECT / f"expected/{page.stem}.json").read_text()).get("remedy", "")
    remedy = re.sub(r"\b(?:cu(?:da|blas)?[A-Z]\w+|nvml\w+|CU[A-Z]+_[\w=]+)", r"`\g<0>`", remedy)
    remedy = re.sub(r"\(([a-z]+_[a-z_]+)\)", r"([\1](\1.md))", remedy)
    section = HEADING + textwrap.fill(remedy, 120, break_on_hyphens=False) + "\n"
    return re.sub(r"## What to do\n.*?(?=\n## |\Z)", lambda _: section, text, flags=re.DOTALL)


def pages() -> list[Path]:
    return sorted((PROJECT / "docs/phenomena").glob("[a-z]*.md"))


if __name__ == "__main__":
    for each in pages():
        each.write_text(with_remedy(each, each.read_text()))
