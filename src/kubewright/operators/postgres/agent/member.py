"""What is done to a member's volume: starting from it, filling it from the primary or a backup."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from subprocess import check_call, check_output

FILES, VOLUME = Path("/etc/postgres"), Path("/pgdata")
DATA, EPOCH, SUPERSEDED = VOLUME / "data", VOLUME / "epoch", VOLUME / "superseded"


def check(major: str) -> None:
    """This image can run data of that version."""
    for program in ("patroni", "pgbackrest", "postgres"):
        if not shutil.which(program):
            sys.exit(f"the image has no {program}")
    found = re.findall(r"\d+", check_output(["postgres", "--version"], text=True))[0]
    if found != major:
        sys.exit(f"the image has PostgreSQL {found}, and the data is of major version {major}")


def start(epoch: str) -> None:
    """Data from before a restore is set aside, until there is a primary to copy from."""
    if int(epoch) > (int(EPOCH.read_text()) if EPOCH.exists() else 0):
        if (DATA / "PG_VERSION").exists():
            shutil.rmtree(SUPERSEDED, ignore_errors=True)
            DATA.rename(SUPERSEDED)
        _note(epoch)
    if (DATA / "PG_VERSION").exists():
        check((DATA / "PG_VERSION").read_text().strip())
        DATA.chmod(0o700)
    address = os.environ["POD_IP"]
    address = f"[{address}]" if ":" in address else address
    os.environ["PATRONI_POSTGRESQL_CONNECT_ADDRESS"] = f"{address}:5432"
    os.environ["PATRONI_RESTAPI_CONNECT_ADDRESS"] = f"{address}:8008"
    os.execvp("patroni", ["patroni", str(FILES / "patroni.yaml")])


def copy(*flags: str) -> None:
    """For Patroni. The copy gets its name only when it is whole, so a crash leaves no half."""
    primary = dict(flag.split("=", 1) for flag in flags)["--connstring"]
    incoming = VOLUME / "incoming"
    for leftover in (incoming, SUPERSEDED):
        shutil.rmtree(leftover, ignore_errors=True)
    check_call(
        ["pg_basebackup", f"--pgdata={incoming}", f"--dbname={primary}", "--checkpoint=fast"]
    )
    incoming.chmod(0o700)
    incoming.rename(DATA)


def restore(order: str) -> None:
    """Leave the data at the target, on a new timeline and cleanly shut down."""
    plan = json.loads(order)
    check(str(plan["majorVersion"]))
    flags = [f"--stanza={plan['stanza']}", f"--set={plan['label']}", f"--repo1-host={plan['host']}"]
    if moment := plan["target"].get("time"):
        stamp = datetime.fromisoformat(moment).isoformat(" ")
        flags += [
            "--type=time",
            f"--target={stamp}",
            "--target-exclusive",
            "--target-action=promote",
        ]
    elif plan["target"].get("backup"):
        flags += ["--type=immediate", "--target-action=promote"]
    if not (DATA / "PG_VERSION").exists():
        shutil.rmtree(DATA, ignore_errors=True)
    DATA.mkdir(0o700, exist_ok=True)
    (DATA / "postmaster.pid").unlink(missing_ok=True)  # no other pod has this volume
    check_call(["pgbackrest", "restore", f"--pg1-path={DATA}", "--delta", *flags])
    DATA.chmod(0o700)
    _recover(plan["timeline"])
    shutil.copyfile(FILES / "initial.json", DATA / "patroni.dynamic.json")
    _note(str(plan["epoch"]))


def _recover(timeline: str) -> None:
    # The backup's own settings may not fit this pod. With no archive_command, the new timeline's
    # history waits for the cluster to archive it.
    own = {"archive_mode": "on", "archive_command": "", "hot_standby": "off", "ssl": "off"}
    own |= {"listen_addresses": "", "synchronous_standby_names": "", "logging_collector": "off"}
    own |= {"shared_buffers": "64MB", "huge_pages": "off", "recovery_target_timeline": timeline}
    own |= {"log_destination": "stderr", "log_min_messages": "warning", "lc_messages": "C"}
    Path(rules := "/tmp/pg_hba.conf").write_text("local all postgres trust\n")
    own |= {"hba_file": rules}
    flags = [f"--{name}={value}" for name, value in own.items()]
    server = subprocess.Popen(["postgres", "-D", DATA, *flags], stderr=subprocess.PIPE, text=True)
    assert server.stderr
    fatal = "PostgreSQL ended"
    for line in server.stderr:
        print(line, end="", flush=True)
        fatal = line.partition("FATAL:")[2].strip() or fatal
        if "ready to accept connections" in line:
            break
    else:
        Path("/dev/termination-log").write_text(fatal)
        sys.exit(1)
    targets = "", "_time", "_action", "_inclusive", "_timeline"
    settings = ["restore_command", *(f"recovery_target{part}" for part in targets)]
    check_call(["psql", "-q", "-U", "postgres", *(f"-cALTER SYSTEM RESET {s}" for s in settings)])
    server.send_signal(signal.SIGINT)
    server.communicate()
    if server.returncode:
        sys.exit("PostgreSQL did not shut down cleanly")


def _note(epoch: str) -> None:
    (draft := VOLUME / "epoch.new").write_text(epoch)
    check_call(["sync", draft])
    draft.rename(EPOCH)
    check_call(["sync", VOLUME])


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
