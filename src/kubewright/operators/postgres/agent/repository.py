"""In a repository's pod: what it holds, and the running of backups."""

import fcntl
import json
import re
import shlex
import subprocess
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]

WORK = Path("/tmp/backups")


def catalog(stanza: str, histories: bool) -> list[Json]:
    found = []
    for info in json.loads(_run("info", "--output=json", *[f"--stanza={stanza}"] * bool(stanza))):
        if info["status"]["code"] not in (0, 1, 2, 3):  # fine; no stanza; no backup; no data
            raise RuntimeError(_gist(info["repo"][0]["status"]["message"]))
        entry = {"name": info["name"], "busy": info["status"]["lock"]["backup"]["held"]}
        if info["backup"]:
            entry["system_identifier"] = str(info["db"][-1]["system-id"])
            entry["major_version"] = int(info["db"][-1]["version"])
            entry["backups"] = [_backup(backup) for backup in info["backup"]]
            folder = f"archive/{info['name']}/{info['archive'][-1]['id']}"
            entry |= _archive(folder) if histories else {}
        found.append(entry)
    return found


def back_up(stanza: str, primary: str, type: str, id: str, name: str) -> Json:
    """An attempt holds a lock on its log while it lives, so no restart leaves a false "running"."""
    (folder := WORK / id).mkdir(parents=True, exist_ok=True)
    logs = sorted(folder.iterdir(), key=lambda log: int(log.name))
    running = bool(logs) and _is_locked(logs[-1])
    failed = logs[:-1] if running else logs
    error = _gist(failed[-1].read_text(errors="replace")) if failed else ""
    progress = {"failures": len(failed), "error": error}
    if running:
        return progress
    [known] = catalog(stanza, False)
    for backup in known.get("backups", ()):
        if backup["id"] == id:
            return {"backup": backup}
    if logs and time.time() - logs[-1].stat().st_mtime < min(2 ** len(logs), 300):
        return progress
    files = {"ca": "ca.crt", "cert": "tls.crt", "key": "tls.key"}
    common = ["pgbackrest", f"--stanza={stanza}", f"--pg1-host={primary}", "--pg1-host-type=tls"]
    common += [f"--pg1-host-{k}-file=/etc/postgres/member/{file}" for k, file in files.items()]
    common += ["--pg1-path=/pgdata/data", "--pg1-socket-path=/tmp", "--pg1-user=postgres"]
    notes = [f"--annotation=id={id}", *[f"--annotation=name={name}"] * bool(name)]
    steps = [] if known.get("backups") else [["stanza-create"], ["check"]]
    steps.append(["backup", f"--type={type}", *notes])
    script = " && ".join(shlex.join([*common, *step]) for step in steps)
    with (folder / str(len(logs))).open("w") as log:
        fcntl.flock(log, fcntl.LOCK_EX)
        command = ["setsid", "--fork", "flock", str(WORK / ".turn"), "sh", "-c", script]
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=True)
    return progress


def _run(*arguments: str) -> str:
    command = ["pgbackrest", "--io-timeout=10", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(_gist(done.stderr or done.stdout))
    return done.stdout


def _lsn(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


def _backup(info: Json) -> Json:
    notes = info.get("annotation") or {}
    return {
        "label": info["label"],
        "type": info["type"],
        **info["timestamp"],
        "timeline": int(info["archive"]["stop"][:8], 16),
        "lsn": _lsn(info["lsn"]["stop"]),
        "size": info["info"]["repository"]["delta"],
        "id": notes.get("id", ""),
        "name": notes.get("name", ""),
    }


def _archive(folder: str) -> Json:
    listed = json.loads(_run("repo-ls", "--output=json", "--recurse", folder))
    runs: list[Json] = []
    for file in sorted(listed):
        if named := re.fullmatch(r"\w{16}/(\w{8})(\w{8})(\w{8})-.*", file):
            timeline, high, low = (int(part, 16) for part in named.groups())
            if not runs or (runs[-1]["timeline"], runs[-1]["last"] + 1) != (
                timeline,
                high << 8 | low,
            ):
                runs.append({"timeline": timeline, "first": high << 8 | low})
            runs[-1] |= {"last": high << 8 | low, "until": listed[file]["time"]}
    return {"runs": runs, "timelines": _timelines(folder, listed)}


def _timelines(folder: str, listed: Json) -> list[Json]:
    """Each line of a history file has an ancestor, where it was left, and why."""
    found = []
    for file in (file for file in listed if file.endswith(".history")):
        text = _run("repo-get", f"{folder}/{file}")
        rows = [line.split("\t") for line in text.splitlines() if line.strip()]
        timeline = {"id": int(file[:8], 16), "began": listed[file]["time"]}
        timeline["restored"] = rows[-1][2] != "no recovery target specified"
        found.append(timeline | {"forks": {row[0]: _lsn(row[1]) for row in rows}})
    return found


def _is_locked(path: Path) -> bool:
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _gist(text: str) -> str:
    """Of an error, without the HTTP headers that it may quote."""
    error = text.partition("ERROR: ")[2] or text or "it was cut short"
    words = [error.partition("***")[0], *re.findall("<Message>(.*?)</Message>", error)[:1]]
    return " ".join(" ".join(words).split())[:600]
