"""Ways to turn a `Source` into an image archive, and to push it."""

import compileall
import json
import py_compile
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubewright.manifests.formats import split_image
from kubewright.model.errors import Error
from kubewright.scaffold.project import BASE_IMAGE
from kubewright.shipping.source import Source
from kubewright.testing.programs import fetch

ENGINES = "docker", "podman", "buildah"
_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}


def run(what: str, *command: Any) -> str:
    """A tool's output. When it fails, its last words become the error."""
    try:
        result = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, check=False
        )
    except OSError as error:
        raise Error(f"cannot {what}: {command[0]}: {error.strerror}") from None
    if result.returncode:
        lines = (result.stdout + result.stderr).strip().splitlines()
        causes = [line for line in lines if "error" in line.lower()] or lines
        raise Error(f"cannot {what}: {' '.join(' '.join(causes[-2:]).split())[-600:]}")
    return result.stdout.strip()


def available() -> str:
    """The first container engine that works here, else crane, which needs none."""
    for engine in filter(shutil.which, ENGINES):
        if subprocess.run([engine, "info"], capture_output=True, check=False).returncode == 0:
            return engine
    return "crane"


@dataclass(frozen=True)
class Job:
    source: Source
    image: str
    base: str
    """Empty for the Dockerfile's own."""
    architecture: str
    scratch: Path


class Engine:
    """Docker, Podman or buildah, on the Dockerfile."""

    def __init__(self, name: str, job: Job) -> None:
        self.name, self.job = name, job

    def build(self) -> None:
        job = self.job
        flags = [f"--platform=linux/{job.architecture}", *self._tls(job.base)]
        flags += [f"--build-arg=BASE={job.base}"] if job.base else []
        flags += ["--file", str(job.source.dockerfile), "--tag", job.image]
        command = [
            self.name,
            "bud" if self.name == "buildah" else "build",
            *flags,
            job.source.folder,
        ]
        run("build the image", *command)

    def save(self, archive: Path) -> None:
        image = self.job.image
        if self.name == "buildah":
            run("save the image", "buildah", "push", image, f"docker-archive:{archive}:{image}")
        else:
            run("save the image", self.name, "save", "--output", archive, image)

    def push(self) -> str:
        image, file = self.job.image, self.job.scratch / "digest"
        if self.name == "docker":
            return run(f"push {image}", "docker", "push", image).split("digest: ")[-1].split()[0]
        run(f"push {image}", self.name, "push", *self._tls(image), f"--digestfile={file}", image)
        return file.read_text().strip()

    def _tls(self, image: str) -> list[str]:
        """Docker and crane take a registry on this machine to be plain HTTP. These must be told."""
        local = image.partition("/")[0].partition(":")[0] in ("localhost", "127.0.0.1")
        return ["--tls-verify=false"] if local and self.name != "docker" else []


class Layering:
    """No engine and no root: the packages are installed here, and laid on the base image.

    It does what the standard Dockerfile does, but does not read one. All dependencies need wheels.
    """

    def __init__(self, job: Job) -> None:
        self.job, self.base = job, job.base or BASE_IMAGE
        self.archive = job.scratch / "image.tar"
        crane = shutil.which("crane") or fetch("crane", "crane") / "crane"
        self.crane = crane, f"--platform=linux/{job.architecture}"

    def build(self) -> None:
        python, app = self._python(), self.job.scratch / "app"
        machine = _MACHINES[self.job.architecture]
        target = f"--target={app}", f"--python-platform={machine}-manylinux_2_28"
        install = sys.executable, "-P", "-m", "uv", "pip", "install", "--quiet", "--link-mode=copy"
        flags = f"--python={sys.executable}", f"--python-version={python}", "--reinstall"
        run("install the operator", *install, *flags, *target, self.job.source.folder)
        if python == "{}.{}".format(*sys.version_info):  # a read-only image cannot cache its own
            mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
            compileall.compile_dir(app, ddir="/app", quiet=2, invalidation_mode=mode)
        with tarfile.open(layer := self.job.scratch / "layer.tar", "w") as tar:
            tar.add(app, "app", filter=_anonymous)
        entrypoint = f"python3,-P,-m,kubewright,run,{self.job.source.target}"
        settings = f"--entrypoint={entrypoint}", "--env=PYTHONPATH=/app", "--user=65532:65532"
        output = f"--append={layer}", f"--tag={self.job.image}", f"--output={self.archive}"
        run("build the image", *self.crane, "mutate", self.base, *settings, *output)

    def save(self, archive: Path) -> None:
        shutil.copy(self.archive, archive)

    def push(self) -> str:
        image = self.job.image
        return split_image(run(f"push {image}", *self.crane, "push", self.archive, image))[2]

    def _python(self) -> str:
        config = json.loads(
            run(
                f"read the base image {self.base} (--base names another)",
                *self.crane,
                "config",
                self.base,
            )
        )
        for setting in config["config"].get("Env") or ():
            if setting.startswith("PYTHON_VERSION="):
                return ".".join(setting.partition("=")[2].split(".")[:2])
        raise Error(f"{self.base} does not set PYTHON_VERSION; use a base such as {BASE_IMAGE}")


def _anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """The same source gives the same layer, and it says nothing of this machine."""
    private = ("direct_url.json", "uv_cache.json", "RECORD", ".lock")
    if entry.name == "app/bin" or entry.name.rpartition("/")[2] in private:
        return None
    entry.mode = 0o755 if entry.isdir() or entry.mode & 0o100 else 0o644
    entry.mtime, entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, 0, "", ""
    return entry
