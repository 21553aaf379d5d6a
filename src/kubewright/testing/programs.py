"""Downloads servers and tools from conda-forge into the user's cache, when first needed."""

import asyncio
import concurrent.futures
import fcntl
import os
import re
import sys
from pathlib import Path

from kubewright.model.errors import Error

KUBERNETES = "1.34"
"""The version of a local cluster, unless the caller or `KUBEWRIGHT_KUBERNETES` names another."""


def cache_dir() -> Path:
    """Return the folder in which kubewright keeps what it has downloaded."""
    configured = os.environ.get("KUBEWRIGHT_CACHE")
    if configured:
        return Path(configured).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kubewright"


def control_plane(version: str | None = None) -> Path:
    """Return the folder that holds etcd, kube-apiserver, kube-controller-manager and kubectl."""
    version = (version or os.environ.get("KUBEWRIGHT_KUBERNETES") or KUBERNETES).removeprefix("v")
    if not re.fullmatch(r"1\.\d+(\.\d+)?", version):
        raise Error(f"{version!r} is not a Kubernetes version such as {KUBERNETES}")
    packages = f"kubernetes-server {version}.*", f"kubernetes-client {version}.*", "etcd"
    return fetch(f"kubernetes-{version}", *packages)


def fetch(name: str, *packages: str) -> Path:
    """Install the packages in a conda environment called `name`, and return its `bin` folder."""
    prefix = cache_dir() / name
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"
    try:
        prefix.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot make {prefix}: {error.strerror}; set KUBEWRIGHT_CACHE") from None
    with (cache_dir() / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Parallel test runs all want the packages at once.
        if not complete.exists():
            print(f"Fetching {name} from conda-forge into {prefix}", file=sys.stderr)
            # The caller's thread may be running an event loop already.
            with concurrent.futures.ThreadPoolExecutor() as pool:
                pool.submit(lambda: asyncio.run(_install(prefix, packages))).result()
            complete.touch()
    return prefix / "bin"


async def _install(prefix: Path, packages: tuple[str, ...]) -> None:
    try:
        import rattler
    except ImportError:
        raise Error("a local cluster needs the `sdk` extra; install kubewright[sdk]") from None
    try:
        records = await rattler.solve(
            [os.environ.get("KUBEWRIGHT_CONDA_CHANNEL", "conda-forge")],
            packages,
            gateway=rattler.Gateway(cache_dir=cache_dir() / "index", show_progress=True),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache_dir() / "packages")
    except Exception as error:  # rattler's errors have no common base class.
        cause = " ".join(str(error).split())[:300]
        raise Error(
            f"cannot fetch {', '.join(packages)}: {cause}\n"
            "Check the version and the network; KUBEWRIGHT_CONDA_CHANNEL can name a mirror."
        ) from None
