"""How the HelloApp operator of each framework is built and started."""

import os
import subprocess
import sys
from pathlib import Path

from harness import OperatorProcess, kubewright_run

from kubewright.testing.programs import cache_dir

NAMES = ["kubewright", "controller-runtime", "kube-rs", "kopf", "no runtime"]
WITH_METRICS = "kubewright", "controller-runtime"
WITH_EDITS = "kubewright", "controller-runtime", "kube-rs"
"""The frameworks that are also measured with edits, and with Pods and Secrets."""
PEERS = Path(__file__).with_name("peers")
BUILT = Path(os.environ.get("BENCHMARK_BUILDS") or cache_dir() / "peers")


def build(name):
    """Compile a peer that is written in Go or Rust."""
    if name == "controller-runtime":
        for command in (["mod", "tidy"], ["build", "-o", BUILT / "go", "."]):
            subprocess.run(["go", *command], cwd=PEERS / "go", check=True)
    elif name == "kube-rs":
        command = ["cargo", "build", "--quiet", "--release", "--target-dir", BUILT / "rust"]
        subprocess.run(command, cwd=PEERS / "rust", check=True)


def start(cluster, name, reads="", is_scraped=False):
    """Start one framework's operator. `reads` is `pods` or `secrets`, if it is to cache those."""

    def command(metrics, probes):
        if name == "kubewright":
            target = f"{PEERS / 'reading.py'}:{reads}" if reads else "hello"
            return kubewright_run(target)(metrics, probes)
        if name == "controller-runtime":
            return [BUILT / "go", metrics, probes, reads]
        if name == "kube-rs":
            return [BUILT / "rust/release/hello", reads]
        if name == "no runtime":
            return [sys.executable, PEERS / "no_runtime.py"]
        flags = "--standalone", "--all-namespaces", "--quiet", f"--liveness=http://{probes}/healthz"
        return [sys.executable, "-m", "kopf", "run", PEERS / "kopf_hello.py", *flags]

    return OperatorProcess(cluster, name, command, is_scraped and name in WITH_METRICS)
