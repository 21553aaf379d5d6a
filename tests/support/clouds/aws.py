"""In front of moto or MinIO. It adds to RDS what moto lacks: time, and a real PostgreSQL."""

import re
import sys
from urllib.parse import parse_qsl

from kubewright.testing.workspace import free_ports
from support.clouds.base import Fake, Operation, forward
from support.servers import listening


def moto(workspace):
    [port] = free_ports(1)
    command = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port]
    env = {"AWS_EC2_METADATA_DISABLED": "true", "MOTO_EC2_LOAD_DEFAULT_AMIS": "false"}
    listening(workspace, "moto", workspace.start("moto", command, env=env), port)
    return port


class Front(Fake):
    def __init__(self, identity, port, postgres=None):
        super().__init__(identity)
        self.port, self.postgres, self.busy = port, postgres, {}

    def handle(self, request):
        is_form = "urlencoded" in request.headers.get("Content-Type", "")
        form = dict(parse_qsl(request.body.decode())) if is_form else {}
        action, name = form.get("Action", ""), form.get("DBInstanceIdentifier")
        self.admit(
            request, request.method != "GET" and not action.startswith(("Desc", "Get", "List"))
        )
        status, body, headers = forward(request, self.port)
        if status == 200 and action in ("CreateDBInstance", "ModifyDBInstance"):
            password = form.get("MasterUserPassword")
            state = "creating" if action.startswith("Create") else "modifying"
            finish = Operation(
                lambda _: password and self.postgres.set_admin("kubewright", password)
            )
            self.busy[name] = state, finish
        if status == 200 and action == "DescribeDBInstances":
            text = re.sub("(?<=<Address>)[^<]*", self.postgres.host, body.decode())
            if name in self.busy and not self.busy[name][1].is_done():
                text = re.sub("(?<=<DBInstanceStatus>)[^<]*", self.busy[name][0], text)
                if self.busy[name][0] == "creating":
                    text = re.sub("<Endpoint>.*</Endpoint>", "", text, flags=re.S)
            body = text.encode()
        return status, body, headers

    def refuse(self, request, status, code, message):
        error = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>"
        is_query = request.method == "POST"
        text = f"<ErrorResponse>{error}</ErrorResponse>" if is_query else error
        return 400 if is_query and status == 429 else status, text.encode(), {}
