"""An MQTT 5 client, which is told of each refusal."""

import queue
import ssl

from paho.mqtt.client import CallbackAPIVersion, Client, MQTTv5


class Device:
    def __init__(self, values):
        self.values, self.answers, self.messages = values, queue.Queue(), queue.Queue()
        client = self.client = Client(CallbackAPIVersion.VERSION2, protocol=MQTTv5)
        client.username_pw_set(values["username"], values["password"])
        client.tls_set_context(ssl.create_default_context(cadata=values["ca.crt"]))
        client.on_connect = client.on_publish = lambda *given: self.answers.put(given[3])
        client.on_subscribe = lambda *given: self.answers.put(given[3][0])
        client.on_message = lambda *given: self.messages.put(given[2].topic)

    def __enter__(self):
        self.client.connect(self.values["host"], int(self.values["port"]))
        self.client.loop_start()
        if not self._was_allowed():
            self.__exit__()
            raise PermissionError
        return self

    def __exit__(self, *exc_info):
        self.client.disconnect()
        self.client.loop_stop()

    def publish(self, topic):
        self.client.publish(topic, "text", qos=1)
        return self._was_allowed()

    def subscribe(self, topic):
        self.client.subscribe(topic)
        return self._was_allowed()

    def received(self):
        return self.messages.get(timeout=30)

    def _was_allowed(self):
        return not self.answers.get(timeout=30).is_failure
