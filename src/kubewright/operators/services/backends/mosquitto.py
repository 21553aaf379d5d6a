"""Clients of Mosquitto's dynamic security plugin. Each has a role of the same name."""

import contextlib
import json
import ssl
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

import kubewright as kw
from kubewright.operators.services.backends.blocking import TIMEOUT, Blocking, threaded
from kubewright.operators.services.backends.protocols import TAG, Broker, Id, later
from kubewright.operators.services.class_kinds import ClassSpec, Mosquitto

Json = dict[str, Any]

CONTROL = "$CONTROL/dynamic-security/v1"
SEND, RECEIVE, SUBSCRIBE = "publishClientSend", "publishClientReceive", "subscribePattern"


class DynamicSecurity(Blocking):
    def __init__(self, given: Mosquitto, secrets: dict[str, str]) -> None:
        super().__init__()
        self.given, self.admin = given, (secrets["username"], secrets["password"])
        try:
            self.tls = ssl.create_default_context(cadata=secrets.get("ca")) if given.tls else None
        except ssl.SSLError:
            raise kw.Failed("InvalidSecret", "the broker's ca is not a PEM certificate") from None

    def verdict(self, error: Exception) -> Exception | None:
        said = f"{self.given.host}:{self.given.port}: {error}"
        return later("Unreachable", said) if isinstance(error, OSError) else None

    @threaded
    def mark_of(self, name: str) -> str | None:
        with self._session() as ask:
            client = ask("getClient", username=name).get("client")
        return client and (client.get("textdescription", "").partition(f"{TAG}=")[2] or "none")

    @threaded
    def provide(
        self, id: Id, password: str, publish: Sequence[str], subscribe: Sequence[str]
    ) -> None:
        """Receiving is checked too, so a grant that is taken away also ends its subscriptions."""
        granted = {SEND: publish, RECEIVE: subscribe, SUBSCRIBE: subscribe}
        acls = [_acl(type, topic, True) for type, topics in granted.items() for topic in topics]
        acls += [_acl(type, topic, False) for type in granted for topic in ("#", "$SYS/#")]
        name, roles = id.name, [{"rolename": id.name}]
        with self._session() as ask:
            usual = {acl["acltype"] for acl in ask("getDefaultACLAccess")["acls"] if acl["allow"]}
            if lax := usual & {SEND, "subscribe"}:
                said = f"the broker allows {' and '.join(sorted(lax))} by default, to every client"
                raise kw.Failed("BrokerIsOpen", said)
            role = ask("getRole", rolename=name).get("role")
            if not role or _unordered(role["acls"]) != _unordered(acls):
                ask("modifyRole" if role else "createRole", rolename=name, acls=acls)
            if not (client := ask("getClient", username=name).get("client")):
                mark = f"{TAG}={id.mark}"
                ask(
                    "createClient",
                    username=name,
                    password=password,
                    roles=roles,
                    textdescription=mark,
                )
                return
            if [held["rolename"] for held in client["roles"]] != [name]:
                ask("modifyClient", username=name, roles=roles)
            if client.get("disabled"):
                raise kw.Failed("Disabled", "an admin has disabled this client on the broker")
            if not self._admits(name, password):
                ask("setClientPassword", username=name, password=password)

    @threaded
    def delete(self, name: str) -> None:
        with self._session() as ask:
            ask("deleteClient", username=name)
            ask("deleteRole", rolename=name)

    def _admits(self, username: str, password: str) -> bool:
        try:
            with self._connected(username, password):
                return True
        except kw.Failed:
            return False

    @contextlib.contextmanager
    def _connected(self, username: str, password: str) -> Iterator[Client]:
        client, answers = (
            Client(CallbackAPIVersion.VERSION2, protocol=MQTTProtocolVersion.MQTTv5),
            [],
        )
        client.username_pw_set(username, password)
        client.on_connect = lambda client, data, flags, reason, properties: answers.append(reason)
        if self.tls:
            client.tls_set_context(self.tls)
        client.connect(self.given.host, self.given.port, keepalive=TIMEOUT)
        try:
            _until(client, lambda: answers)
            if answers[0].is_failure:
                raise kw.Failed("Unauthorized", f"the broker says: {answers[0]}")
            yield client
        finally:
            client.disconnect()

    @contextlib.contextmanager
    def _session(self) -> Iterator[Callable[..., Json]]:
        """Every administrator gets every reply, so ours are told by their correlation."""
        replies: dict[str, Json] = {}
        grants: list[Any] = []

        def ask(command: str, **arguments: object) -> Json:
            request = {"command": command, "correlationData": (id := uuid.uuid4().hex), **arguments}
            client.publish(CONTROL, json.dumps({"commands": [request]}))
            _until(client, lambda: id in replies)
            if replies[id].get("error") not in (None, "Client not found", "Role not found"):
                raise kw.Failed("Refused", f"{command}: {replies[id]['error']}")
            return dict(replies[id].get("data", {}))

        with self._connected(*self.admin) as client:
            client.on_subscribe = lambda client, data, mid, reasons, more: grants.extend(reasons)
            client.on_message = lambda client, data, message: replies.update(
                {r.get("correlationData"): r for r in json.loads(message.payload)["responses"]}
            )
            client.subscribe(f"{CONTROL}/response")
            _until(client, lambda: grants)
            if grants[0].is_failure:
                raise kw.Failed(
                    "Unauthorized", "the class's user is not the plugin's administrator"
                )
            yield ask


def _until(client: Client, is_done: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT / 3
    while not is_done():
        if client.loop(0.5) and not is_done():
            raise ConnectionError("the connection was closed")
        if time.monotonic() > deadline:
            raise TimeoutError("no answer; is the dynamic security plugin loaded?")


def _acl(type: str, topic: str, allow: bool) -> Json:
    return {"acltype": type, "topic": topic, "priority": int(allow), "allow": allow}


def _unordered(acls: list[Json]) -> set[frozenset[object]]:
    return {frozenset(acl.items()) for acl in acls}


def connect(spec: ClassSpec, secrets: dict[str, str]) -> Broker:
    assert spec.mosquitto
    return DynamicSecurity(spec.mosquitto, secrets)
