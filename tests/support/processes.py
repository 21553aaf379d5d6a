"""The command line, and operators as real processes."""

import json
import os
import subprocess
import sys
import textwrap
import urllib.error
import urllib.request
from pathlib import Path

from kubewright.testing import eventually
from kubewright.testing.workspace import free_ports
from support.world import unique

KUBEWRIGHT = sys.executable, "-P", "-m", "kubewright"
PRELUDE = """\
import asyncio, logging, os, time
from datetime import timedelta
from pathlib import Path
import kubewright as kw
from kubewright.k8s.core.v1 import ConfigMap, Secret
from support.kinds import Widget
operator = kw.Operator("op")
"""


def environment(**more):
    """No test may find the developer's own cluster."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("KUBERNETES_", "OTEL_"))}
    tests = str(Path(__file__).parents[1])
    search_path = os.pathsep.join(filter(None, [tests, os.environ.get("PYTHONPATH")]))
    return inherited | {"PYTHONPATH": search_path, "KUBECONFIG": "/nonexistent"} | more


def cli(*arguments, cwd=None, timeout=120, stdin=subprocess.DEVNULL, **env):
    command = [*KUBEWRIGHT, *map(str, arguments)]
    return subprocess.run(
        command,
        capture_output=True,
        text=True,
        cwd=cwd,
        timeout=timeout,
        stdin=stdin,
        env=environment(**env),
    )


def bash(script, folder, shell):
    command = ["bash", "-euo", "pipefail", "-c", script]
    variables = environment(**shell, PYTHONPATH="")
    result = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


def refusal(result):
    """The message of a command that turned a mistake down as it should."""
    assert result.returncode != 0, result.stdout
    assert result.stdout == ""
    assert "Traceback" not in result.stderr
    assert 1 <= len(result.stderr.splitlines()) <= 2, result.stderr
    return result.stderr


def operator_file(folder, body, name="op.py"):
    path = folder / name
    path.write_text(PRELUDE + textwrap.dedent(body))
    return path


def http_get(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(url, timeout=20) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()
    except OSError:
        return 0, ""


class Copy:
    """One `kubewright run`."""

    def __init__(
        self,
        workspace,
        target,
        kubeconfig,
        *flags,
        webhook_port=None,
        program=KUBEWRIGHT,
        stdin=subprocess.DEVNULL,
        **env,
    ):
        self.workspace, self.name = workspace, unique("copy")
        self.probes, self.metrics = (f"127.0.0.1:{port}" for port in free_ports(2))
        addresses = {
            "health-probe": self.probes,
            "metrics": self.metrics,
            "webhook": f"127.0.0.1:{webhook_port}" if webhook_port else "0",
        }
        command = [*program, "run", target, f"--kubeconfig={kubeconfig}"]
        command += [f"--{name}-bind-address={value}" for name, value in addresses.items()]
        command += ["--deadline=watch_backoff=0.05,watch_backoff_max=0.5", *flags]
        self.process = workspace.start(self.name, command, env=environment(**env), stdin=stdin)

    @property
    def log(self):
        return self.workspace.log(self.name).read_text()

    @property
    def records(self):
        return [json.loads(line) for line in self.log.splitlines()]

    def probe(self, path="/readyz"):
        return http_get(f"http://{self.probes}{path}")

    def scrape(self):
        return http_get(f"http://{self.metrics}/metrics")[1]

    def metric(self, prefix):
        lines = [line for line in self.scrape().splitlines() if line.startswith(prefix)]
        return sum(float(line.split()[-1]) for line in lines)

    async def ready(self):
        def check():
            assert (answer := self.probe())[0] == 200, f"{answer}\n{self.log}"
            return self

        return await eventually(check)

    async def says(self, text):
        def check():
            assert text in self.log, self.log
            return True

        await eventually(check)

    async def exits(self):
        await eventually(lambda: self.process.poll() is not None)
        return self.process.returncode
