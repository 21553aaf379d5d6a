"""Packs the installed kubewright into a wheel.

kubewright is on no package index, so anyone could publish something else under its name there. A
project therefore carries the wheel, which also serves its other developers, its CI and its image.
"""

import base64
import hashlib
import io
import zipfile
from importlib.metadata import distribution
from pathlib import Path
from typing import NamedTuple

import kubewright

_REGULAR_FILE_MODE = 0o100644


class Wheel(NamedTuple):
    """A wheel's file name and its bytes."""

    name: str
    content: bytes


def own_wheel() -> Wheel:
    """Build the wheel. The same installation always gives the same bytes."""
    installed = distribution("kubewright")
    package = Path(kubewright.__path__[0])
    stem = f"kubewright-{installed.version}"
    files = {
        path.relative_to(package.parent).as_posix(): path.read_bytes()
        for path in sorted(package.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    for name in ("METADATA", "WHEEL", "entry_points.txt", "licenses/LICENSE"):
        text = installed.read_text(name)
        if text:
            files[f"{stem}.dist-info/{name}"] = text.encode()
    record = f"{stem}.dist-info/RECORD"
    rows = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[record] = "".join([*rows, f"{record},,\n"]).encode()
    return Wheel(f"{stem}-py3-none-any.whl", _zip(files))


def _zip(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            info = zipfile.ZipInfo(name)  # Its timestamp is a fixed one.
            info.external_attr = _REGULAR_FILE_MODE << 16  # The upper 16 bits hold the Unix mode.
            archive.writestr(info, data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def _digest(data: bytes) -> str:
    """Hash a file as a wheel's RECORD requires."""
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
