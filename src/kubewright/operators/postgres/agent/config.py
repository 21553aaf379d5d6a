"""Checks whether a configuration is valid, and whether it is loaded. This runs in any member."""

import json
import re
import subprocess
import tempfile
from pathlib import Path

LIBRARY_DIRECTORY = Path("/opt/postgresql/lib")
PATRONI_CONFIG_CACHE = Path("/pgdata/data/patroni.dynamic.json")
HBA_FILE = Path("/pgdata/data/pg_hba.conf")

# The scratch server has no TLS, so it objects to every `hostssl` line.
SELECT_HBA_ERRORS = """SELECT 'pgHba line ' || line_number || ': ' || error AS problem
        FROM pg_hba_file_rules WHERE error NOT LIKE '%SSL is disabled'"""


def validate(parameters: dict[str, str], hba: list[str]) -> str:
    """Return the first error in these parameters and pg_hba lines, or "" if there is none."""
    library = _find_missing_library(parameters)
    if library:
        return f"the image has no library called {library}"
    parsed = _parse_parameters(parameters)
    if parsed.returncode:
        return " ".join(_without_log_prefix(line) for line in parsed.stderr.splitlines())
    if hba:
        return _find_hba_errors(hba)
    return ""


def has_loaded(config: object) -> bool:
    """Tell whether Patroni has seen this configuration, and has since written PostgreSQL's files.

    Patroni writes its cache once it knows which parameters need a restart. But if a configuration
    arrives while PostgreSQL is starting, it writes no other file until it is told to reload.
    """
    if not PATRONI_CONFIG_CACHE.exists():
        return False
    if json.loads(PATRONI_CONFIG_CACHE.read_text()) != config:
        return False
    return HBA_FILE.stat().st_mtime_ns > PATRONI_CONFIG_CACHE.stat().st_mtime_ns


def _find_missing_library(parameters: dict[str, str]) -> str | None:
    for parameter in ("shared_preload_libraries", "session_preload_libraries"):
        for entry in parameters.get(parameter, "").split(","):
            library = entry.strip(' "').removeprefix("$libdir/").removesuffix(".so")
            if library and not (LIBRARY_DIRECTORY / f"{library}.so").is_file():
                return library
    return None


def _parse_parameters(parameters: dict[str, str]) -> subprocess.CompletedProcess[str]:
    """Run `postgres -C`, which parses parameters as a real start does, but loads no library."""
    flags = [f"--{name}={value}" for name, value in parameters.items()]
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "postgresql.conf").touch()
        command = ["postgres", "-D", directory, "-C", "port", *flags]
        return subprocess.run(command, capture_output=True, text=True, check=False)


def _without_log_prefix(line: str) -> str:
    """Return what follows `FATAL:  ` or its like in a line of PostgreSQL's log."""
    return line.partition(":  ")[2] or line


def _find_hba_errors(hba: list[str]) -> str:
    """Have a scratch server parse the lines. The real one could only once they are in its file."""
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(["initdb", "--no-sync", scratch], capture_output=True, check=True)
        Path(scratch, "pg_hba.conf").write_text("".join(f"{line}\n" for line in hba))
        command = ["postgres", "--single", "-j", "-D", scratch, "--shared_buffers=1MB", "postgres"]
        result = subprocess.run(
            command, input=SELECT_HBA_ERRORS, capture_output=True, text=True, check=True
        )
    return "; ".join(re.findall(r'problem = "(.*)"\t', result.stdout))
