"""A real control plane on loopback, with no Docker and no root."""

import base64
import http.client
import json
import os
import shutil
import subprocess
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

from kubewright import pki
from kubewright.client import tls
from kubewright.model.errors import Error
from kubewright.testing.background import Background
from kubewright.testing.node import simulate
from kubewright.testing.programs import control_plane
from kubewright.testing.workspace import Workspace, free_ports

_YEAR = timedelta(days=365)
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": ["system:apiserver", "system:kube-controller-manager"]},
        {"level": "Metadata"},
    ],
}


class LocalCluster:
    """etcd, kube-apiserver and kube-controller-manager, all real, in a temporary folder.

    Use it as a context manager. With `node`, a simulated node reports pods as Ready, though no
    container runs. Without `controllers`, nothing acts on objects, not even garbage collection.
    Everything is gone when the block ends or this process dies.
    """

    def __init__(
        self,
        version: str | None = None,
        *,
        controllers: bool = True,
        node: bool = True,
        audit: bool = False,
        apiserver_flags: Sequence[str] = (),
    ) -> None:
        self._version, self._controllers, self._with_node = version, controllers, node
        self._audit, self._flags = audit, apiserver_flags
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._announced: set[str] = set()
        self._node: Background | None = None
        self.node_paused = threading.Event()
        """While it is set, the simulated node starts no pod and binds no claim."""

    def __enter__(self) -> Self:
        self.bin = control_plane(self._version)
        """The folder that holds kubectl and the servers."""
        self.workspace = Workspace()
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exc_info: object) -> None:
        try:
            if self._node:
                self._node.stop()
        finally:
            self.workspace.close()

    def kubectl(self, *arguments: str | os.PathLike[str], input: str | None = None) -> str:
        """Run kubectl as the administrator, and return what it prints."""
        cache = f"--cache-dir={self.workspace.path / 'kubectl'}"
        command = [self.bin / "kubectl", f"--kubeconfig={self.kubeconfig}", cache, *arguments]
        result = subprocess.run(command, input=input, capture_output=True, text=True, check=False)
        if result.returncode:
            raise Error(f"kubectl {arguments[0]} failed: {result.stderr.strip()}")
        return result.stdout

    def kubeconfig_for(
        self,
        user: str,
        groups: Sequence[str] = (),
        *,
        server: str | None = None,
        namespace: str = "default",
    ) -> Path:
        """A new kubeconfig that logs in as this user, who has only what RBAC grants."""
        pair = pki.issue(self.authority, user, _YEAR, groups=groups)
        if len(user) > 64:  # too long for a certificate
            pair = pki.issue(self.authority, "admin", _YEAR, groups=["system:masters"])
        login: dict[str, Any] = {"as": user, "as-groups": list(groups)} if len(user) > 64 else {}
        login |= {
            "client-certificate-data": _b64(pair.certificate),
            "client-key-data": _b64(pair.key),
        }
        cluster = {"server": server or self.server}
        cluster["certificate-authority-data"] = _b64(self.authority.certificate)
        context = {"cluster": "local", "user": "local", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "local", "user": login}],
            "contexts": [{"name": "local", "context": context}],
            "current-context": "local",
        }
        return self._write(f"kubeconfig-{uuid.uuid4().hex[:8]}", json.dumps(config).encode())

    def audit_log(self, user: str = "") -> Iterator[dict[str, Any]]:
        """The server's own record of each request so far, or of one user's. Needs `audit=True`."""
        wanted = f'"username":"{user}"'.encode() if user else b""
        with (self.workspace.path / "audit.jsonl").open("rb") as file:
            yield from (json.loads(line) for line in file if wanted in line and line[-1:] == b"\n")

    def announce_kinds(self, crd_uids: Sequence[str]) -> None:
        """Have the garbage collector notice new CRDs now. By itself it looks every 30 s."""
        if self._controllers and not self._announced.issuperset(crd_uids):
            self._announced.update(crd_uids)
            self._start_controllers()

    def restart_apiserver(self, downtime: float = 0) -> None:
        """Kill the API server, and start it again on the same port.

        The controller manager starts again too, as a real one does after losing its Lease.
        """
        self.workspace.stop(self._running.pop("kube-apiserver"))
        time.sleep(downtime)
        self._start_apiserver()
        if self._controllers:
            self._start_controllers()

    def snapshot_etcd(self) -> Path:
        """Save a snapshot of etcd, as a backup of the control plane does, and return its file."""
        snapshot = self.workspace.path / f"snapshot-{uuid.uuid4().hex[:8]}.db"
        login = [f"--cacert={self._ca}", f"--cert={self._crt}", f"--key={self._key}"]
        self._run_etcd_tool(
            "etcdctl", f"--endpoints={self._etcd}", *login, "snapshot", "save", str(snapshot)
        )
        return snapshot

    def restore_etcd(self, snapshot: Path) -> None:
        """Take the cluster back to a snapshot, and start the control plane again on its ports.

        All that was stored after the snapshot is lost, and resourceVersions go backwards.
        """
        for program in ("kube-controller-manager", "kube-apiserver", "etcd"):
            if program in self._running:
                self.workspace.stop(self._running.pop(program))
        shutil.rmtree(self._etcd_data)
        # etcd 3.6 moved this command out of etcdctl.
        tool = "etcdutl" if (self.bin / "etcdutl").exists() else "etcdctl"
        self._run_etcd_tool(tool, "snapshot", "restore", str(snapshot), *self._etcd_member_flags())
        self._start_etcd()
        self._start_apiserver()
        if self._controllers:
            self._start_controllers()

    def _start(self) -> None:
        self.authority = pki.new_authority("kubewright local cluster", _YEAR)
        serving = pki.issue(self.authority, "localhost", _YEAR, hosts=["127.0.0.1", "localhost"])
        self._admin = pki.issue(self.authority, "admin", _YEAR, groups=["system:masters"])
        self._ca = self._write("ca.crt", self.authority.certificate)
        self._crt = self._write("server.crt", serving.certificate)
        self._key = self._write("server.key", serving.key)
        for last_try in (False, False, True):
            try:
                self._start_servers()
                break
            except Error as error:  # another process can take a free port before we bind it
                if last_try or "address already in use" not in str(error):
                    raise
                while self._running:
                    self.workspace.stop(self._running.popitem()[1])
        self.kubeconfig = self.kubeconfig_for("admin", ["system:masters"]).rename(
            self.workspace.path / "kubeconfig"
        )
        """The administrator's kubeconfig."""
        if self._controllers:
            self._start_controllers()
        if self._with_node:
            self._node = Background(
                lambda started: simulate(self.kubeconfig, self.node_paused, started)
            )

    def _start_servers(self) -> None:
        self.port, etcd, peer = free_ports(3)
        self.server = f"https://127.0.0.1:{self.port}"
        self._etcd = f"https://127.0.0.1:{etcd}"
        self._etcd_peer = f"https://127.0.0.1:{peer}"
        self._etcd_data = self.workspace.path / f"etcd-{etcd}"
        self._start_etcd()
        self._start_apiserver()

    def _start_etcd(self) -> None:
        # Other users of this machine can reach loopback too, so etcd asks for a certificate.
        security = f"cert-file={self._crt}", f"key-file={self._key}", f"trusted-ca-file={self._ca}"
        self._run(
            "etcd",
            *self._etcd_member_flags(),
            f"--listen-client-urls={self._etcd}",
            f"--advertise-client-urls={self._etcd}",
            f"--listen-peer-urls={self._etcd_peer}",
            "--unsafe-no-fsync",
            "--backend-batch-interval=1s",
            "--heartbeat-interval=50",
            "--election-timeout=250",
            *(f"--{to}{flag}" for to in ("", "peer-") for flag in (*security, "client-cert-auth")),
        )

    def _etcd_member_flags(self) -> list[str]:
        return [
            f"--data-dir={self._etcd_data}",
            f"--initial-advertise-peer-urls={self._etcd_peer}",
            f"--initial-cluster=default={self._etcd_peer}",
        ]

    def _run_etcd_tool(self, tool: str, *arguments: str) -> None:
        environment = {"PATH": os.defpath, "ETCDCTL_API": "3"}
        command = [str(self.bin / tool), *arguments]
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=False
        )
        if result.returncode:
            raise Error(f"{tool} failed: {result.stderr.strip()}")

    def _start_apiserver(self) -> None:
        audit = []
        if self._audit:
            policy = self._write("audit-policy.json", json.dumps(_AUDIT_POLICY).encode())
            log = self.workspace.path / "audit.jsonl"
            audit = [f"--audit-policy-file={policy}", f"--audit-log-path={log}"]
            audit.append("--audit-log-maxsize=100000")
        self._run(
            "kube-apiserver",
            f"--etcd-servers={self._etcd}",
            f"--etcd-cafile={self._ca}",
            f"--etcd-certfile={self._crt}",
            f"--etcd-keyfile={self._key}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--cert-dir={self.workspace.path}",
            f"--tls-cert-file={self._crt}",
            f"--tls-private-key-file={self._key}",
            f"--client-ca-file={self._ca}",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={self._key}",
            f"--service-account-signing-key-file={self._key}",
            "--disable-admission-plugins=TaintNodesByCondition"
            + ("" if self._controllers else ",ServiceAccount"),
            *audit,
            *self._flags,
        )
        self._await("/readyz")
        self._await("/api/v1/namespaces/default")

    def _start_controllers(self) -> None:
        if earlier := self._running.pop("kube-controller-manager", None):
            self.workspace.stop(earlier)
        kubeconfig = self.kubeconfig_for("system:kube-controller-manager", ["system:masters"])
        self._run(
            "kube-controller-manager",
            f"--kubeconfig={kubeconfig}",
            "--controllers=*,-nodelifecycle",  # the simulated node sends no heartbeats
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
            f"--root-ca-file={self._ca}",
            f"--service-account-private-key-file={self._key}",
            f"--flex-volume-plugin-dir={self.workspace.path / 'volume-plugins'}",
        )

    def _run(self, program: str, *flags: str) -> None:
        # Neither a proxy nor a stray ETCD_* variable of the user's applies to these.
        environment = {"PATH": os.defpath, "HOME": str(self.workspace.path)}
        limit = os.environ.get("GOMEMLIMIT", "1GiB")
        environment |= {"GOGC": "400", "GOMEMLIMIT": limit}  # less CPU for more memory
        if program == "etcd":
            environment["ETCD_UNSUPPORTED_ARCH"] = "arm64"
        command = [self.bin / program, *flags]
        self._running[program] = self.workspace.start(program, command, env=environment)

    def _await(self, path: str) -> None:
        context = tls.client_context(self.authority.certificate, self._admin.pem)
        deadline = time.monotonic() + 120
        while True:
            connection = http.client.HTTPSConnection(
                "127.0.0.1", self.port, context=context, timeout=5
            )
            try:
                connection.request("GET", path)
                if connection.getresponse().status == 200:
                    return
            except (OSError, http.client.HTTPException):
                pass
            finally:
                connection.close()
            dead = [name for name, process in self._running.items() if process.poll() is not None]
            if dead or time.monotonic() > deadline:
                name = dead[0] if dead else "kube-apiserver"
                last = (
                    self.workspace.log(name).read_text(errors="replace").strip().splitlines()[-2:]
                )
                raise Error(f"{name} did not start: {' '.join(last)}")
            time.sleep(0.05)

    def _write(self, name: str, content: bytes) -> Path:
        path = self.workspace.path / name
        path.touch(0o600)
        path.write_bytes(content)
        return path


def _b64(data: bytes) -> str:
    return base64.b64encode(data).decode()
