"""The examples in the documentation, as programs."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    """Return the text of each code block in this language."""
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def program(page, folder):
    """Write a page's Python blocks, which together are one program, to a file."""
    name = page.stem.lower().replace("-", "_")
    path = folder / f"{name}_example.py"
    path.write_text("\n\n".join(blocks(page, "python")))
    return path
