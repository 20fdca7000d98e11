import pytest
from remedies import pages, with_remedy


@pytest.mark.parametrize("page", pages(), ids=lambda page: page.stem)
def test_a_page_gives_the_remedy_of_its_expectations(page):
    text = page.read_text()
    assert with_remedy(page, text) == text, "edit the remedy in expected/, then run python3 tests/remedies.py"
    edited = text.replace("## What to do\n", "## What to do\nPray.\n")
    assert edited == text or with_remedy(page, edited) != edited
