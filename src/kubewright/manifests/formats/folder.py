"""Writes generated files into a folder, without harming files that people or other runs wrote.

Each file's header names the file's owner, such as "hello as helm", and the file's own path. Only a
file with the right header is ever replaced or removed. A copy that a person made has another path
than its header says, so it is left alone.
"""

from pathlib import Path

from kubewright.manifests.formats.header import GENERATED
from kubewright.model.errors import Error

_HEADER_SEARCH_BYTES = 1000


def write(folder: Path, owner: str, files: dict[str, str]) -> list[Path]:
    """Write `files`. Then remove and return those that `owner` wrote before but no longer makes."""
    texts = {folder / name: text for name, text in files.items()}
    try:
        subfolders = {folder, *(path.parent for path in texts)}
        present = [path for sub in subfolders for path in sub.glob("*") if path.is_file()]
        owned = {path for path in present if _has_header(path, _header(folder, owner, path))}
        for path in texts:
            if path.exists() and path not in owned:
                raise Error(f"{path} was not written for {owner}; move it, or choose another -o")
        for path, text in texts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            content = text.replace(GENERATED, _header(folder, owner, path), 1)
            path.write_text(content, encoding="utf-8")
        obsolete = sorted(owned - texts.keys())
        for path in obsolete:
            path.unlink()
    except OSError as error:
        raise Error(f"cannot write {error.filename or folder}: {error.strerror}") from None
    return obsolete


def _header(folder: Path, owner: str, path: Path) -> str:
    return f"{GENERATED} ({owner}, {path.relative_to(folder).as_posix()})"


def _has_header(path: Path, header: str) -> bool:
    with path.open("rb") as file:
        return header.encode(errors="replace") in file.read(_HEADER_SEARCH_BYTES)
