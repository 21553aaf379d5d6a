"""A script that installs conda packages with rattler, and prints the cause if that fails.

It has a process of its own, and ends without Python's shutdown. One of rattler's threads may still
be calling into Python after its result has arrived, and a shutdown at that moment aborts the
process: https://github.com/PyO3/pyo3-async-runtimes/issues/40
"""

import asyncio
import fcntl
import os
import sys
from pathlib import Path


async def install(channel: str, cache: Path, prefix: Path, packages: list[str]) -> None:
    """Install the packages and their dependencies in the folder `prefix`."""
    import rattler

    records = await rattler.solve(
        [channel],
        packages,
        gateway=rattler.Gateway(cache_dir=cache / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages")


def main() -> None:
    """Install what the command line names, and end the process."""
    channel, cache, prefix, *packages = sys.argv[1:]
    try:
        # An installer whose caller was killed may still be filling the same folder.
        with (Path(cache) / ".installer-lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            asyncio.run(install(channel, Path(cache), Path(prefix), packages))
    except KeyboardInterrupt:
        os._exit(130)
    except Exception as error:  # rattler's errors have no common base class.
        print(error, flush=True)
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    main()
