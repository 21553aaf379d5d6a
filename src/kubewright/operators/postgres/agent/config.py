"""In any member: whether settings are sound, and whether they have arrived."""

import json
import re
import subprocess
import tempfile
from pathlib import Path


def refusal(parameters: dict[str, str], hba: list[str]) -> str:
    """`postgres -C` parses them as at a start, but loads no library."""
    for kind in ("shared", "session"):
        for name in parameters.get(f"{kind}_preload_libraries", "").split(","):
            stem = name.strip(' "').removeprefix("$libdir/").removesuffix(".so")
            if stem and not Path("/opt/postgresql/lib", f"{stem}.so").is_file():
                return f"the image has no library called {stem}"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "postgresql.conf").touch()
        flags = [f"--{name}={value}" for name, value in parameters.items()]
        command = ["postgres", "-D", folder, "-C", "port", *flags]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    words = [line.partition(":  ")[2] or line for line in done.stderr.splitlines()]
    return " ".join(words) if done.returncode else _misread(hba) if hba else ""


def _misread(hba: list[str]) -> str:
    """Only a server can parse these, and a running one only once they are in force."""
    query = """SELECT 'pgHba line ' || line_number || ': ' || error AS problem
        FROM pg_hba_file_rules WHERE error NOT LIKE '%SSL is disabled'"""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["initdb", "--no-sync", folder], capture_output=True, check=True)
        Path(folder, "pg_hba.conf").write_text("".join(f"{line}\n" for line in hba))
        command = ["postgres", "--single", "-j", "-D", folder, "--shared_buffers=1MB", "postgres"]
        done = subprocess.run(command, input=query, capture_output=True, text=True, check=True)
    return "; ".join(re.findall(r'problem = "(.*)"\t', done.stdout))


def has_loaded(config: object) -> bool:
    """Patroni has taken it up, and has since written all of PostgreSQL's files.

    It writes the cache once it has seen what needs a restart. But it writes nothing else for a
    configuration that arrives while PostgreSQL is starting, until it is told to reload.
    """
    cache, rules = Path("/pgdata/data/patroni.dynamic.json"), Path("/pgdata/data/pg_hba.conf")
    is_known = cache.exists() and json.loads(cache.read_text()) == config
    return is_known and rules.stat().st_mtime_ns > cache.stat().st_mtime_ns
