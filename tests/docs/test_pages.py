"""Checks the links of the Markdown pages, and that the generated pages are current."""

import re
import runpy

import pytest

from support.manual import PAGES
from support.paths import REPOSITORY_ROOT


def list_anchors(page):
    """Returns the anchors of a page's headings and of its mkdocstrings entries."""
    text = page.read_text(encoding="utf-8")
    headings = re.findall(r"^#+ (.*)", text.lower(), re.M)
    anchors = {re.sub(r"[^\w-]", "", heading.replace(" ", "-")) for heading in headings}
    return anchors | set(re.findall(r"^::: (.*)", text, re.M))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPOSITORY_ROOT)))
def test_relative_links_resolve(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for path, anchor in links:
        target = page.parent / (path or page.name)
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


def test_generated_reference_is_current():
    script = runpy.run_path(REPOSITORY_ROOT / "docs/scripts/generate_reference.py")
    for path, expected_text in script["generate_pages"]().items():
        message = "run python docs/scripts/generate_reference.py"
        assert path.read_text(encoding="utf-8") == expected_text, message
