"""An MQTT client for tests. It speaks MQTT 5, in which the broker reports each refusal.

This file is also copied into a pod, so it imports nothing from the tests or from kubewright.
"""

import queue
import ssl

from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5

TIMEOUT = 30


class Device:
    """Connects with the values of a connection Secret. A refused login raises PermissionError."""

    def __init__(self, values):
        self._address = (values["host"], int(values["port"]))
        self._reason_codes = queue.Queue()
        self._received_topics = queue.Queue()
        self._client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        self._client.username_pw_set(values["username"], values["password"])
        self._client.tls_set_context(ssl.create_default_context(cadata=values["ca.crt"]))
        self._client.on_connect = self._on_acknowledgement
        self._client.on_publish = self._on_acknowledgement
        self._client.on_subscribe = self._on_subscribe
        self._client.on_message = self._on_message

    def __enter__(self):
        self._client.connect(*self._address)
        self._client.loop_start()
        if not self._was_allowed():
            self.__exit__()
            raise PermissionError
        return self

    def __exit__(self, *exc_info):
        self._client.disconnect()
        self._client.loop_stop()

    def publish(self, topic):
        """Publish a message, and tell whether the broker allowed that."""
        self._client.publish(topic, "text", qos=1)
        return self._was_allowed()

    def subscribe(self, topic):
        """Subscribe, and tell whether the broker allowed that."""
        self._client.subscribe(topic)
        return self._was_allowed()

    def received(self):
        """Wait for the next message, and return its topic."""
        return self._received_topics.get(timeout=TIMEOUT)

    def _was_allowed(self):
        return not self._reason_codes.get(timeout=TIMEOUT).is_failure

    def _on_acknowledgement(self, client, userdata, flags_or_id, reason_code, properties):
        self._reason_codes.put(reason_code)

    def _on_subscribe(self, client, userdata, message_id, reason_codes, properties):
        self._reason_codes.put(reason_codes[0])

    def _on_message(self, client, userdata, message):
        self._received_topics.put(message.topic)
