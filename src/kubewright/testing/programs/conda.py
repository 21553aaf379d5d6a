"""Downloads servers and tools from conda-forge into the user's cache, when first needed."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

from kubewright.model.errors import Error
from kubewright.testing.programs import conda_installer
from kubewright.testing.programs.cache import cache_dir, cached


def fetch(name: str, *packages: str) -> Path:
    """Install the packages in a conda environment called `name`, and return its `bin` folder."""
    return cached(name, "conda-forge", lambda prefix: _install(prefix, packages))


def _install(prefix: Path, packages: tuple[str, ...]) -> None:
    if importlib.util.find_spec("rattler") is None:
        raise Error("a local cluster needs the `sdk` extra; install kubewright[sdk]")
    channel = os.environ.get("KUBEWRIGHT_CONDA_CHANNEL") or "conda-forge"
    installer = [sys.executable, "-P", conda_installer.__file__]
    result = subprocess.run(
        [*installer, channel, str(cache_dir()), str(prefix), *packages],
        stdout=subprocess.PIPE,
        text=True,
        errors="replace",
        check=False,
    )
    if result.returncode == 0:
        return
    cause = " ".join(result.stdout.split())[:300]
    cause = cause or f"the installer ended with status {result.returncode}"
    raise Error(
        f"cannot fetch {', '.join(packages)}: {cause}\n"
        "Check the version and the network; KUBEWRIGHT_CONDA_CHANNEL can name a mirror."
    )
