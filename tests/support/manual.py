"""The Markdown pages of the project, and their code blocks."""

import re
import shlex

from support.paths import REPOSITORY_ROOT

PAGES = [
    *sorted(REPOSITORY_ROOT.glob("*.md")),
    *sorted(REPOSITORY_ROOT.glob("docs/**/*.md")),
    *sorted(REPOSITORY_ROOT.glob("keras_stn/presets/*/*.md")),
]
README = REPOSITORY_ROOT / "README.md"


def read_code_blocks(page, language=""):
    """Returns the fenced blocks of `page` that are marked with `language`."""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    return [code for block_language, code in blocks if block_language == language]


def parse_commands(code):
    """Returns the arguments of each `keras-stn` line whose first operand is not a placeholder."""
    lines = re.findall(r"^keras-stn (.*)", code, re.M)
    return [shlex.split(line, comments=True) for line in lines if not re.match(r"\w+ [A-Z]", line)]
