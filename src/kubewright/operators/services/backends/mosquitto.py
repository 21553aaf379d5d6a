"""Manages MQTT clients on a Mosquitto broker, through its dynamic security plugin.

The plugin takes JSON commands on a control topic. Each client gets a role of the same name, which
holds its access control list (ACL). The owner hash is kept in the client's description.
"""

import contextlib
import json
import ssl
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

import kubewright as kw
from kubewright.operators.services.backends.blocking import (
    REQUEST_TIMEOUT,
    BlockingClient,
    threaded,
)
from kubewright.operators.services.backends.protocols import (
    OWNER_TAG,
    BrokerApi,
    ExternalId,
    Json,
    Ownership,
    retry_later,
)
from kubewright.operators.services.class_kinds import ClassSpec, Mosquitto

CONTROL_TOPIC = "$CONTROL/dynamic-security/v1"
REPLY_TIMEOUT = 10
"""The seconds that the broker has to answer one packet or command."""

# The plugin's types of ACL entry.
SEND = "publishClientSend"
RECEIVE = "publishClientReceive"
SUBSCRIBE = "subscribePattern"


class ControlSession:
    """Sends commands to the plugin over an administrator's connection."""

    def __init__(self, connection: Client) -> None:
        self._connection = connection
        self._replies: dict[str, Json] = {}
        connection.on_message = self._store_replies

    def subscribe_to_replies(self) -> None:
        results: list[Any] = []
        self._connection.on_subscribe = lambda client, data, mid, codes, more: results.extend(codes)
        self._connection.subscribe(f"{CONTROL_TOPIC}/response")
        _wait_until(self._connection, lambda: results)
        if results[0].is_failure:
            message = "the class's user is not an administrator of the dynamic security plugin"
            raise kw.Failed("Unauthorized", message)

    def call(self, command: str, **arguments: object) -> Json:
        """Return a command's result, which is empty if its client or role does not exist."""
        # Every administrator gets every reply, so ours is recognized by this ID.
        request_id = uuid.uuid4().hex
        request = {"command": command, "correlationData": request_id, **arguments}
        self._connection.publish(CONTROL_TOPIC, json.dumps({"commands": [request]}))
        _wait_until(self._connection, lambda: request_id in self._replies)
        reply = self._replies[request_id]
        if reply.get("error") not in (None, "Client not found", "Role not found"):
            raise kw.Failed("Refused", f"the broker refused {command}: {reply['error']}")
        return dict(reply.get("data", {}))

    def _store_replies(self, client: Client, data: object, message: MQTTMessage) -> None:
        for reply in json.loads(message.payload)["responses"]:
            self._replies[reply.get("correlationData")] = reply


class MosquittoBroker(BlockingClient):
    """Implements `BrokerApi`. Each call opens a connection of its own."""

    def __init__(self, section: Mosquitto, secrets: dict[str, str]) -> None:
        super().__init__()
        self._host = section.host
        self._port = section.port
        self._admin_name = secrets["username"]
        self._admin_password = secrets["password"]
        self._tls = _tls_context(secrets.get("ca")) if section.tls else None

    def translate_error(self, error: Exception) -> Exception | None:
        if isinstance(error, OSError):
            return retry_later("Unreachable", f"{self._host}:{self._port}: {error}")
        return None

    @threaded
    def ownership(self, id: ExternalId) -> Ownership:
        with self._admin_session() as session:
            client = session.call("getClient", username=id.name).get("client")
        if not client:
            return Ownership.ABSENT
        _, _, tag = client.get("textdescription", "").partition(f"{OWNER_TAG}=")
        return id.ownership_by_tag(tag)

    @threaded
    def ensure(
        self, id: ExternalId, password: str, publish: Sequence[str], subscribe: Sequence[str]
    ) -> None:
        with self._admin_session() as session:
            _require_deny_by_default(session)
            _ensure_role(session, id.name, _acl(publish, subscribe))
            self._ensure_client(session, id, password)

    @threaded
    def delete(self, name: str) -> None:
        with self._admin_session() as session:
            session.call("deleteClient", username=name)
            session.call("deleteRole", rolename=name)

    def _ensure_client(self, session: ControlSession, id: ExternalId, password: str) -> None:
        roles = [{"rolename": id.name}]
        client = session.call("getClient", username=id.name).get("client")
        if not client:
            session.call(
                "createClient",
                username=id.name,
                password=password,
                roles=roles,
                textdescription=f"{OWNER_TAG}={id.owner}",
            )
            return
        if [role["rolename"] for role in client["roles"]] != [id.name]:
            session.call("modifyClient", username=id.name, roles=roles)
        if client.get("disabled"):
            raise kw.Failed("Disabled", "an administrator has disabled this client on the broker")
        if not self._accepts_password(id.name, password):
            session.call("setClientPassword", username=id.name, password=password)

    def _accepts_password(self, username: str, password: str) -> bool:
        try:
            with self._connect(username, password):
                return True
        except kw.Failed:
            return False

    @contextlib.contextmanager
    def _connect(self, username: str, password: str) -> Iterator[Client]:
        results: list[Any] = []
        connection = Client(CallbackAPIVersion.VERSION2, protocol=MQTTProtocolVersion.MQTTv5)
        connection.username_pw_set(username, password)
        connection.on_connect = lambda client, data, flags, code, more: results.append(code)
        if self._tls:
            connection.tls_set_context(self._tls)
        connection.connect(self._host, self._port, keepalive=REQUEST_TIMEOUT)
        try:
            _wait_until(connection, lambda: results)
            if results[0].is_failure:
                raise kw.Failed("Unauthorized", f"the broker refused the login: {results[0]}")
            yield connection
        finally:
            connection.disconnect()

    @contextlib.contextmanager
    def _admin_session(self) -> Iterator[ControlSession]:
        with self._connect(self._admin_name, self._admin_password) as connection:
            session = ControlSession(connection)
            session.subscribe_to_replies()
            yield session


def _tls_context(ca_pem: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cadata=ca_pem)
    except ssl.SSLError:
        raise kw.Failed("InvalidSecret", "the broker's ca is not a PEM certificate") from None


def _wait_until(connection: Client, is_done: Callable[[], object]) -> None:
    """Process incoming packets until a callback has made `is_done` true."""
    deadline = time.monotonic() + REPLY_TIMEOUT
    while not is_done():
        error_code = connection.loop(0.5)
        if error_code and not is_done():
            raise ConnectionError("the connection was closed")
        if time.monotonic() > deadline:
            raise TimeoutError("the broker did not answer; is the dynamic security plugin loaded?")


def _require_deny_by_default(session: ControlSession) -> None:
    """Fail if the broker lets every client publish or subscribe, since tenants are then exposed."""
    defaults = session.call("getDefaultACLAccess")["acls"]
    allowed = {entry["acltype"] for entry in defaults if entry["allow"]}
    unsafe = allowed & {SEND, "subscribe"}
    if unsafe:
        message = f"the broker allows {' and '.join(sorted(unsafe))} by default, to every client"
        raise kw.Failed("BrokerIsOpen", message)


def _ensure_role(session: ControlSession, name: str, acl: list[Json]) -> None:
    role = session.call("getRole", rolename=name).get("role")
    if not role:
        session.call("createRole", rolename=name, acls=acl)
    elif _as_set(role["acls"]) != _as_set(acl):
        session.call("modifyRole", rolename=name, acls=acl)


def _acl(publish: Sequence[str], subscribe: Sequence[str]) -> list[Json]:
    """Return ACL entries that allow these topic filters and deny all others."""
    # Receiving is limited too, so that removing a filter also silences existing subscriptions.
    allowed = {SEND: publish, RECEIVE: subscribe, SUBSCRIBE: subscribe}
    entries: list[Json] = []
    for acl_type, topics in allowed.items():
        for topic in topics:
            entries.append({"acltype": acl_type, "topic": topic, "priority": 1, "allow": True})
    for acl_type in allowed:
        # The wildcard # does not match topics that start with $. The entries above have a higher
        # priority, and so win.
        for topic in ("#", "$SYS/#"):
            entries.append({"acltype": acl_type, "topic": topic, "priority": 0, "allow": False})
    return entries


def _as_set(acl: list[Json]) -> set[frozenset[object]]:
    return {frozenset(entry.items()) for entry in acl}


def connect(spec: ClassSpec, secrets: dict[str, str]) -> BrokerApi:
    """Return the client of the `mosquitto` backend."""
    assert spec.mosquitto
    return MosquittoBroker(spec.mosquitto, secrets)
