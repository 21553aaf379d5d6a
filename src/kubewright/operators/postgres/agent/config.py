"""In any member: whether settings are sound, and whether they have arrived."""

import json
import subprocess
import tempfile
from pathlib import Path


def refusal(parameters: dict[str, str]) -> str:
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
    return " ".join(words) if done.returncode else ""


def has_loaded(config: object) -> bool:
    """Patroni writes this file after it has reloaded, and has seen what needs a restart."""
    cache = Path("/pgdata/data/patroni.dynamic.json")
    return cache.exists() and json.loads(cache.read_text()) == config
