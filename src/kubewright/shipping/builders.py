"""Builds, saves and pushes an operator's image, with a container engine or with crane.

crane is go-containerregistry's command line tool, which edits images without running a container.
"""

import compileall
import json
import py_compile
import re
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kubewright.manifests.images import split_image
from kubewright.model.errors import Error
from kubewright.scaffold.project import BASE_IMAGE
from kubewright.shipping.source import Source
from kubewright.testing.programs import crane

ENGINES = ("docker", "podman", "buildah")
"""The container engines, in order of preference."""
_WHEEL_ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}
_MACHINE_SPECIFIC_FILES = ("direct_url.json", "uv_cache.json", "RECORD", ".lock")
_MAX_ERROR_LENGTH = 600


@dataclass(frozen=True)
class BuildRequest:
    """Says which image to build, and from what."""

    source: Source
    image: str
    base: str
    """The base image. If it is empty, the default is used."""
    architecture: str
    scratch: Path
    """A temporary folder for intermediate files."""


def run_tool(purpose: str, *command: Any) -> str:
    """Run a program and return its output. If it fails, raise "cannot PURPOSE: ..."."""
    arguments = [str(argument) for argument in command]
    try:
        result = subprocess.run(arguments, capture_output=True, text=True, check=False)
    except OSError as error:
        raise Error(f"cannot {purpose}: {command[0]}: {error.strerror}") from None
    if result.returncode:
        raise Error(f"cannot {purpose}: {_summarize_failure(result.stdout + result.stderr)}")
    return result.stdout.strip()


def _summarize_failure(output: str) -> str:
    """Return, as one line, the last two lines that mention an error, or else the last two."""
    lines = output.strip().splitlines()
    error_lines = [line for line in lines if "error" in line.lower()]
    last_lines = (error_lines or lines)[-2:]
    summary = " ".join(" ".join(last_lines).split())
    if len(summary) <= _MAX_ERROR_LENGTH:
        return summary
    end = summary[-_MAX_ERROR_LENGTH:]  # The cause comes last.
    _, _, whole_words = end.partition(" ")
    return f"... {whole_words or end}"


def detect_builder() -> str:
    """Return the first container engine that works here, or else crane, which needs none."""
    for engine in ENGINES:
        if shutil.which(engine):
            result = subprocess.run([engine, "info"], capture_output=True, check=False)
            if result.returncode == 0:
                return engine
    return "crane"


def full_name(image: str) -> str:
    """Return what Docker and the kubelet take a name to mean. Podman would add `localhost/`."""
    first, slash, _ = image.partition("/")
    if not slash:
        return f"docker.io/library/{image}"
    is_registry = "." in first or ":" in first or first == "localhost" or first != first.lower()
    return image if is_registry else f"docker.io/{image}"


def _is_podman_in_disguise() -> bool:
    """Tell whether `docker` is a script or a link that runs Podman, as `podman-docker` installs."""
    # Through a link, even `--version` says "docker".
    return "buildahVersion" in run_tool("reach docker", "docker", "info")


class EngineBuilder:
    """Builds the Dockerfile with Docker, Podman or buildah."""

    def __init__(self, engine: str, request: BuildRequest) -> None:
        self._engine = engine
        self._request = request
        self._is_docker = engine == "docker" and not _is_podman_in_disguise()
        self._image = request.image if self._is_docker else full_name(request.image)

    def build(self) -> None:
        request = self._request
        # "bud" is buildah's name for building from a Dockerfile.
        subcommand = "bud" if self._engine == "buildah" else "build"
        flags = [f"--platform=linux/{request.architecture}", *self._tls_flags(request.base)]
        if request.base:
            flags.append(f"--build-arg=BASE={request.base}")
        flags += ["--file", str(request.source.dockerfile), "--tag", request.image]
        if self._image != request.image:
            flags += ["--tag", self._image]
        run_tool("build the image", self._engine, subcommand, *flags, request.source.folder)

    def save(self, archive: Path) -> None:
        """Write the built image to a tar archive."""
        image = self._image
        if self._engine == "buildah":
            destination = f"docker-archive:{archive}:{image}"
            run_tool("save the image", "buildah", "push", image, destination)
        else:
            run_tool("save the image", self._engine, "save", "--output", archive, image)

    def push(self) -> str:
        """Push the built image, and return its digest."""
        image = self._image
        if self._is_docker:
            output = run_tool(f"push {image}", "docker", "push", image)
            digest = re.search(r"digest: (\w+:[0-9a-f]+)", output)
            if digest is None:
                raise Error(f"docker pushed {image}, but printed no digest; try another --builder")
            return digest[1]
        digest_file = self._request.scratch / "digest"
        flags = [*self._tls_flags(image), f"--digestfile={digest_file}"]
        run_tool(f"push {image}", self._engine, "push", *flags, image)
        return digest_file.read_text().strip()

    def _tls_flags(self, image: str) -> list[str]:
        """Let Podman and buildah reach a local registry over plain HTTP, as Docker and crane do."""
        registry = image.partition("/")[0]
        host = registry.partition(":")[0]
        if host in ("localhost", "127.0.0.1") and not self._is_docker:
            return ["--tls-verify=false"]
        return []


class CraneBuilder:
    """Builds with no container engine and no root, by adding one layer to the base image.

    The packages are installed into a folder on this machine, which becomes the layer. The result is
    that of the standard Dockerfile, but no Dockerfile is read. Every dependency needs a wheel.
    """

    def __init__(self, request: BuildRequest) -> None:
        self._request = request
        self._base = request.base or BASE_IMAGE
        self._archive = request.scratch / "image.tar"
        self._crane = [crane(), f"--platform=linux/{request.architecture}"]

    def build(self) -> None:
        request = self._request
        app = request.scratch / "app"
        self._install_packages(app)
        layer = request.scratch / "layer.tar"
        with tarfile.open(layer, "w") as tar:
            tar.add(app, "app", filter=_make_reproducible)
        flags = [
            f"--entrypoint=python3,-P,-m,kubewright,run,{request.source.target}",
            "--env=PYTHONPATH=/app",
            # By convention, 65532 is the ID of the user "nonroot".
            "--user=65532:65532",
            f"--append={layer}",
            f"--tag={request.image}",
            f"--output={self._archive}",
        ]
        run_tool("build the image", *self._crane, "mutate", self._base, *flags)

    def save(self, archive: Path) -> None:
        """Write the built image to a tar archive."""
        shutil.copy(self._archive, archive)

    def push(self) -> str:
        """Push the built image, and return its digest."""
        image = self._request.image
        pushed = run_tool(f"push {image}", *self._crane, "push", self._archive, image)
        return split_image(pushed).digest

    def _install_packages(self, app: Path) -> None:
        """Install the operator and its dependencies into `app`, for the base image's Python."""
        python_version = self._base_python_version()
        architecture = _WHEEL_ARCHITECTURES[self._request.architecture]
        uv_install = [sys.executable, "-P", "-m", "uv", "pip", "install"]
        flags = [
            "--quiet",
            "--link-mode=copy",
            f"--python={sys.executable}",
            f"--python-version={python_version}",
            "--reinstall",
            f"--target={app}",
            f"--python-platform={architecture}-manylinux_2_28",
        ]
        run_tool("install the operator", *uv_install, *flags, self._request.source.folder)
        # A read-only container cannot cache bytecode, so it is compiled here if the versions match.
        if python_version == f"{sys.version_info.major}.{sys.version_info.minor}":
            mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
            compileall.compile_dir(app, ddir="/app", quiet=2, invalidation_mode=mode)

    def _base_python_version(self) -> str:
        """Return a version such as "3.13", from the base image's environment."""
        purpose = f"read the base image {self._base} (--base names another)"
        config = json.loads(run_tool(purpose, *self._crane, "config", self._base))
        for variable in config["config"].get("Env") or ():
            if variable.startswith("PYTHON_VERSION="):
                full_version = variable.removeprefix("PYTHON_VERSION=")
                return ".".join(full_version.split(".")[:2])
        raise Error(f"{self._base} does not set PYTHON_VERSION; use a base such as {BASE_IMAGE}")


def _make_reproducible(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
    """Drop machine-specific files, times and owners, so the same source gives the same layer."""
    file_name = entry.name.rpartition("/")[2]
    if entry.name == "app/bin" or file_name in _MACHINE_SPECIFIC_FILES:
        return None
    is_executable = entry.isdir() or entry.mode & 0o100
    entry.mode = 0o755 if is_executable else 0o644
    entry.mtime = 0
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry
