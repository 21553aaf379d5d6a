"""Tests how conda packages are installed, with the real rattler and a channel in a folder."""

import concurrent.futures
import fcntl
import hashlib
import io
import json
import subprocess
import sys
import tarfile

import pytest

from kubewright.model.errors import Error
from kubewright.testing import programs
from kubewright.testing.programs import conda_installer

RECORD = {"name": "greet", "version": "1", "build": "0", "build_number": 0, "subdir": "noarch"}
PACKAGE = "noarch/greet-1-0.tar.bz2"


def package():
    members = {
        "info/index.json": json.dumps(RECORD).encode(),
        "info/files": b"bin/greet\n",
        "bin/greet": b"#!/bin/sh\necho hello\n",
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:bz2") as tar:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.mode = 0o755
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def greeting(folder):
    return subprocess.check_output([folder / "greet"], text=True)


@pytest.fixture(autouse=True)
def channel(monkeypatch, tmp_path):
    folder = tmp_path / "channel"
    (folder / "noarch").mkdir(parents=True)
    content = package()
    (folder / PACKAGE).write_bytes(content)
    record = RECORD | {"sha256": hashlib.sha256(content).hexdigest()}
    index = {"packages": {PACKAGE.removeprefix("noarch/"): record}}
    (folder / "noarch/repodata.json").write_text(json.dumps(index))
    monkeypatch.setenv("KUBEWRIGHT_CONDA_CHANNEL", folder.as_uri())
    monkeypatch.setenv("KUBEWRIGHT_CACHE", str(tmp_path / "my cache"))
    return folder


async def test_a_package_is_installed_once_even_from_a_running_event_loop(channel):
    folder = programs.fetch("tools", "greet 1.*")
    assert greeting(folder) == "hello\n"
    (channel / "noarch/repodata.json").unlink()
    assert programs.fetch("tools", "greet 1.*") == folder


def test_the_caller_never_loads_rattler_whose_threads_can_abort_its_exit():
    program = (
        "import sys; from kubewright.testing import programs;"
        "programs.fetch('tools', 'greet'); print('rattler' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


def test_a_missing_version_is_named_and_leaves_the_fetch_to_be_tried_again():
    with pytest.raises(Error, match=r"cannot fetch greet 2\.\*: .*No candidates .*\nCheck the"):
        programs.fetch("tools", "greet 2.*")
    assert greeting(programs.fetch("tools", "greet 1.*")) == "hello\n"


def test_an_installer_that_is_killed_is_a_failure(monkeypatch, tmp_path):
    script = tmp_path / "killed.py"
    script.write_text("import os; os.kill(os.getpid(), 9)")
    monkeypatch.setattr(conda_installer, "__file__", str(script))
    with pytest.raises(Error, match="cannot fetch greet: the installer ended with status -9"):
        programs.fetch("tools", "greet")


def test_an_installer_waits_for_one_that_outlived_its_caller():
    programs.cache_dir().mkdir()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        with (programs.cache_dir() / ".installer-lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            fetching = pool.submit(programs.fetch, "tools", "greet")
            with pytest.raises(TimeoutError):
                fetching.result(timeout=1.5)
        assert greeting(fetching.result()) == "hello\n"


def test_without_rattler_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(Error, match=r"install kubewright\[sdk\]"):
        programs.fetch("tools", "greet")
