"""The examples in the documentation, as programs."""

import importlib.util
import re
import sys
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


def import_file(path, monkeypatch):
    """Import a file as a module, which is forgotten when the test ends."""
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, path.stem, module)
    spec.loader.exec_module(module)
    return module
