"""The local cluster: a real Kubernetes control plane on loopback, with no Docker and no root."""

import base64
import functools
import http.client
import json
import os
import re
import shutil
import signal
import ssl
import subprocess
import sys
import tarfile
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
from kubewright.testing import controllers as simulated_controllers
from kubewright.testing.background import Background
from kubewright.testing.node import simulate
from kubewright.testing.programs import control_plane
from kubewright.testing.workspace import Workspace, free_ports

START_TIMEOUT = 120
"""The seconds that the API server has to become ready."""
_START_ATTEMPTS = 3
_MAX_COMMON_NAME_LENGTH = 64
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
    """Runs a real etcd, kube-apiserver and kube-controller-manager in a temporary folder.

    Use it as a context manager. With `node`, a simulated node reports pods as Ready, though no
    container runs. Without `controllers`, nothing acts on objects, not even garbage collection.
    Where there is no kube-controller-manager, as on macOS, its main controllers are simulated.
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
        self._version = version
        self._with_controllers = controllers
        self._with_node = node
        self._with_audit = audit
        self._apiserver_flags = apiserver_flags
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        self._announced_crds: set[str] = set()
        self._node: Background | None = None
        self.node_paused = threading.Event()
        """While it is set, the simulated node starts no pod and binds no PVC."""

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
        """Write a new kubeconfig that logs in as this user, who has only what RBAC grants."""
        login: dict[str, Any] = {}
        if len(user) <= _MAX_COMMON_NAME_LENGTH:
            pair = pki.issue(self.authority, user, _YEAR, groups=groups)
        else:  # The name does not fit in a certificate, so an administrator impersonates the user.
            pair = pki.issue(self.authority, "admin", _YEAR, groups=["system:masters"])
            login["as"] = user
            login["as-groups"] = list(groups)
        login["client-certificate-data"] = _base64(pair.certificate)
        login["client-key-data"] = _base64(pair.key)
        cluster = {
            "server": server or self.server,
            "certificate-authority-data": _base64(self.authority.certificate),
        }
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
        """Yield the audit event of each request so far, or of one user's. It needs `audit=True`."""
        wanted = f'"username":"{user}"'.encode() if user else b""
        with (self.workspace.path / "audit.jsonl").open("rb") as file:
            for line in file:
                if wanted in line and line.endswith(b"\n"):  # The last may be half written.
                    yield json.loads(line)

    def announce_kinds(self, crd_uids: Sequence[str]) -> None:
        """Have the garbage collector notice new CRDs now. By itself it looks every 30 s."""
        if not self._has("kube-controller-manager"):
            return  # The simulated one watches CRDs.
        if self._with_controllers and not self._announced_crds.issuperset(crd_uids):
            self._announced_crds.update(crd_uids)
            self._start_controllers()

    def restart_apiserver(self, downtime: float = 0) -> None:
        """Kill the API server, and start it again on the same port.

        The controller manager starts again too, as a real one does after losing its Lease.
        """
        self._stop("kube-apiserver")
        time.sleep(downtime)
        self._start_apiserver()
        if self._with_controllers:
            self._start_controllers()

    def snapshot_etcd(self) -> Path:
        """Save a snapshot of etcd, as a backup of the control plane does, and return its file."""
        snapshot = self.workspace.path / f"snapshot-{uuid.uuid4().hex[:8]}.db"
        if not self._has("etcdctl"):
            return self._archive_etcd_data(snapshot.with_suffix(".tgz"))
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
            self._stop(program)
        shutil.rmtree(self._etcd_data)
        if snapshot.suffix == ".tgz":
            self._unpack_etcd_data(snapshot)
        else:
            # etcd 3.6 moved this command out of etcdctl.
            tool = "etcdutl" if self._has("etcdutl") else "etcdctl"
            flags = self._etcd_member_flags()
            self._run_etcd_tool(tool, "snapshot", "restore", str(snapshot), *flags)
        self._start_etcd()
        self._start_apiserver()
        if self._with_controllers:
            self._start_controllers()

    def _has(self, program: str) -> bool:
        return (self.bin / program).exists()

    def _archive_etcd_data(self, snapshot: Path) -> Path:
        """Copy etcd's files while it is frozen. It recovers from them as it would after a crash."""
        etcd = self._running["etcd"]
        etcd.send_signal(signal.SIGSTOP)
        try:
            os.waitpid(etcd.pid, os.WUNTRACED)
            with tarfile.open(snapshot, "w:gz", compresslevel=1) as archive:
                for path in self._etcd_data.rglob("*"):
                    if path.is_file() and path.suffix != ".tmp":  # That one is 64 MB of zeros.
                        archive.add(path, path.relative_to(self._etcd_data))
        finally:
            etcd.send_signal(signal.SIGCONT)
        return snapshot

    def _unpack_etcd_data(self, snapshot: Path) -> None:
        self._etcd_data.mkdir(0o700)
        with tarfile.open(snapshot) as archive:
            # Python has had filters only since 3.11.4, and Debian 12 has 3.11.2.
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(self._etcd_data)

    def _start(self) -> None:
        self.authority = pki.new_authority("kubewright local cluster", _YEAR)
        serving = pki.issue(self.authority, "localhost", _YEAR, hosts=["127.0.0.1", "localhost"])
        self._admin = pki.issue(self.authority, "admin", _YEAR, groups=["system:masters"])
        self._ca = self._write("ca.crt", self.authority.certificate)
        self._crt = self._write("server.crt", serving.certificate)
        self._key = self._write("server.key", serving.key)
        self._start_servers_with_retries()
        admin_kubeconfig = self.kubeconfig_for("admin", ["system:masters"])
        self.kubeconfig = admin_kubeconfig.rename(self.workspace.path / "kubeconfig")
        """The administrator's kubeconfig."""
        if self._with_controllers:
            self._start_controllers()
        if self._with_node:
            self._node = Background(
                lambda started: simulate(self.kubeconfig, self.node_paused, started)
            )

    def _start_servers_with_retries(self) -> None:
        """Try other ports if a reserved one was taken all the same, as after a very slow start."""
        for attempt in range(1, _START_ATTEMPTS + 1):
            try:
                self._start_servers()
                return
            except Error as error:
                if attempt == _START_ATTEMPTS or "address already in use" not in str(error):
                    raise
                for program in reversed(list(self._running)):
                    self._stop(program)

    def _start_servers(self) -> None:
        self.port, etcd_port, peer_port = free_ports(3)
        self.server = f"https://127.0.0.1:{self.port}"
        self._etcd = f"https://127.0.0.1:{etcd_port}"
        self._etcd_peer = f"https://127.0.0.1:{peer_port}"
        self._etcd_data = self.workspace.path / f"etcd-{etcd_port}"
        self._start_etcd()
        self._start_apiserver()

    def _start_etcd(self) -> None:
        # Other users of this machine can reach loopback too, so etcd asks for a certificate.
        tls_settings = [
            f"cert-file={self._crt}",
            f"key-file={self._key}",
            f"trusted-ca-file={self._ca}",
            "client-cert-auth",
        ]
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
            *(f"--{setting}" for setting in tls_settings),
            *(f"--peer-{setting}" for setting in tls_settings),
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
        # Without the controllers that they rely on, these plugins would keep pods from starting.
        disabled_plugins = ["TaintNodesByCondition"]
        if not self._with_controllers:
            disabled_plugins.append("ServiceAccount")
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
            f"--disable-admission-plugins={','.join(disabled_plugins)}",
            *self._audit_flags(),
            *_feature_gate_flags(self.bin),
            *self._apiserver_flags,
        )
        self._wait_until_served("/readyz")
        self._wait_until_served("/api/v1/namespaces/default")

    def _audit_flags(self) -> list[str]:
        if not self._with_audit:
            return []
        policy = self._write("audit-policy.json", json.dumps(_AUDIT_POLICY).encode())
        return [
            f"--audit-policy-file={policy}",
            f"--audit-log-path={self.workspace.path / 'audit.jsonl'}",
            # This is in megabytes, and so large that the log is never rotated.
            "--audit-log-maxsize=100000",
        ]

    def _start_controllers(self) -> None:
        """Start the controller manager, or restart it if it is running."""
        self._stop("kube-controller-manager")
        kubeconfig = self.kubeconfig_for("system:kube-controller-manager", ["system:masters"])
        if not self._has("kube-controller-manager"):
            self._start_simulated_controllers(kubeconfig)
            return
        self._run(
            "kube-controller-manager",
            f"--kubeconfig={kubeconfig}",
            "--controllers=*,-nodelifecycle",  # The simulated node sends no heartbeats.
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
            "--kube-api-burst=1000",
            f"--root-ca-file={self._ca}",
            f"--service-account-private-key-file={self._key}",
            f"--flex-volume-plugin-dir={self.workspace.path / 'volume-plugins'}",
        )

    def _start_simulated_controllers(self, kubeconfig: Path) -> None:
        name = "kube-controller-manager"
        command = [sys.executable, "-P", "-m", simulated_controllers.__name__, kubeconfig, self._ca]
        self._running[name] = self.workspace.start(name, command)

    def _run(self, program: str, *flags: str) -> None:
        """Start a server. It inherits no variables, so the user's proxy or ETCD_* do not apply."""
        environment = {
            "PATH": os.defpath,
            "HOME": str(self.workspace.path),
            "GOGC": "400",  # This spends memory to save CPU.
            "GOMEMLIMIT": os.environ.get("GOMEMLIMIT", "1GiB"),
        }
        if program == "etcd":
            # Older versions of etcd refuse to start on arm64 without this.
            environment["ETCD_UNSUPPORTED_ARCH"] = "arm64"
        command = [self.bin / program, *flags]
        try:
            self._running[program] = self.workspace.start(program, command, env=environment)
        except OSError as error:  # It may have been built for another platform.
            raise Error(f"cannot run {command[0]}: {error.strerror}") from None

    def _stop(self, program: str) -> None:
        """Kill a server, if it is running."""
        if program in self._running:
            self.workspace.stop(self._running.pop(program))

    def _wait_until_served(self, path: str) -> None:
        """Wait until the API server answers this path with 200. Raise if a server has exited."""
        context = tls.client_context(self.authority.certificate, self._admin.pem)
        deadline = time.monotonic() + START_TIMEOUT
        while not self._is_served(path, context):
            for program, process in self._running.items():
                if process.poll() is not None:
                    raise self._start_error(program)
            if time.monotonic() > deadline:
                raise self._start_error("kube-apiserver")
            time.sleep(0.05)

    def _is_served(self, path: str, context: ssl.SSLContext) -> bool:
        connection = http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=5)
        try:
            connection.request("GET", path)
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()

    def _start_error(self, program: str) -> Error:
        log = self.workspace.log(program).read_text(errors="replace")
        last_lines = log.strip().splitlines()[-2:]
        return Error(f"{program} did not start: {' '.join(last_lines)}")

    def _write(self, name: str, content: bytes) -> Path:
        """Write a file that only this user can read."""
        path = self.workspace.path / name
        path.touch(0o600)
        path.write_bytes(content)
        return path


@functools.cache
def _feature_gate_flags(folder: Path) -> list[str]:
    """Turn streaming lists off where the API server has them on, but its etcd is too old for them.

    The API server treats a watch with no resourceVersion as a streaming list. For that it asks
    etcd for a progress notification, and without one such a watch fails with 504.
    """
    etcd = _version_of(folder / "etcd")
    reports_progress = etcd >= (3, 5, 13) or (3, 4, 31) <= etcd < (3, 5)
    if reports_progress or _version_of(folder / "kube-apiserver") < (1, 32):
        return []
    return ["--feature-gates=WatchList=false"]


def _version_of(program: Path) -> tuple[int, ...]:
    environment = {"ETCD_UNSUPPORTED_ARCH": "arm64"}
    try:
        result = subprocess.run(
            [program, "--version"], env=environment, capture_output=True, text=True, check=False
        )
    except OSError as error:  # It may have been built for another platform.
        raise Error(f"cannot run {program}: {error.strerror}") from None
    match = re.search(r"(\d+)\.(\d+)\.(\d+)", result.stdout)
    return tuple(map(int, match.groups())) if match else ()


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
