"""A proxy in front of moto, the AWS emulator, or in front of MinIO.

It adds two things that moto's RDS lacks: changes take time, and a real PostgreSQL server answers.
"""

import re
import sys
from typing import NamedTuple
from urllib.parse import parse_qsl

from kubewright.testing.workspace import free_ports
from support.systems.clouds.base import FakeCloud, Operation, Reply, forward
from support.systems.servers import listening

STATE_BY_ACTION = {"CreateDBInstance": "creating", "ModifyDBInstance": "modifying"}


def start_moto(workspace):
    """Start moto on loopback, and return its port."""
    [port] = free_ports(1)
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    env = {"AWS_EC2_METADATA_DISABLED": "true", "MOTO_EC2_LOAD_DEFAULT_AMIS": "false"}
    process = workspace.start("moto", command, env=env)
    listening(workspace, "moto", process, port)
    return port


class InstanceChange(NamedTuple):
    """The latest change to a DB instance, and the state that it shows until that has ended."""

    state: str
    operation: Operation


class AwsProxy(FakeCloud):
    """Forwards each request to the server on `port`."""

    def __init__(self, identity, port, postgres=None):
        super().__init__(identity)
        self.port = port
        self._postgres = postgres
        self._changes = {}

    def handle(self, request):
        # RDS and IAM send a form with an Action. S3 uses HTTP's methods.
        is_form = "urlencoded" in request.headers.get("Content-Type", "")
        form = dict(parse_qsl(request.body.decode())) if is_form else {}
        action = form.get("Action", "")
        is_read = request.method == "GET" or action.startswith(("Describe", "Get", "List"))
        self.admit(request, is_write=not is_read)

        reply = forward(request, self.port)
        name = form.get("DBInstanceIdentifier")
        if reply.status == 200 and action in STATE_BY_ACTION:
            self._start_change(name, STATE_BY_ACTION[action], form.get("MasterUserPassword"))
        if reply.status == 200 and action == "DescribeDBInstances":
            xml = self._edit_description(name, reply.body.decode())
            return reply._replace(body=xml.encode())
        return reply

    def format_error(self, request, error):
        xml = f"<Error><Code>{error.code}</Code><Message>{error.message}</Message></Error>"
        if request.method != "POST":
            return Reply(error.status, xml.encode())
        # The form-based APIs wrap the error, and report throttling with the status 400.
        status = 400 if error.status == 429 else error.status
        return Reply(status, f"<ErrorResponse>{xml}</ErrorResponse>".encode())

    def _start_change(self, name, state, password):
        def finish(succeeded):
            if password:
                self._postgres.set_admin("kubewright", password)

        self._changes[name] = InstanceChange(state, Operation(finish))

    def _edit_description(self, name, xml):
        xml = re.sub("(?<=<Address>)[^<]*", self._postgres.host, xml)
        change = self._changes.get(name)
        if change is None or change.operation.poll():
            return xml
        xml = re.sub("(?<=<DBInstanceStatus>)[^<]*", change.state, xml)
        if change.state == "creating":
            xml = re.sub("<Endpoint>.*</Endpoint>", "", xml, flags=re.DOTALL)
        return xml
