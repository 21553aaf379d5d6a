"""Resources of several KafkaConnections, with the stand-in for Kafka."""

import kubewright as kw
from kubewright.operators.kafka import KafkaConnection, KafkaTopic, operator
from kubewright.operators.kafka.samples.stand_ins import Brokers
from kubewright.testing import running


class Counting(Brokers):
    def __init__(self):
        super().__init__()
        self.reads = []

    async def topic(self, name):
        self.reads.append(name)
        return await super().topic(name)


async def test_a_change_to_one_connection_reconciles_no_topic_of_another(world):
    def connection(suffix):
        spec = {"bootstrapServers": ["kafka.example:9093"], "namespace": world.namespace}
        spec["allow"] = [{"namespaces": [world.namespace]}]
        data = {"metadata": {"name": f"{world.namespace}-{suffix}"}, "spec": spec}
        return kw.from_dict(data, KafkaConnection)

    brokers = Counting()
    name = f"{world.namespace}.orders"
    async with running(operator, world.cluster, stand_ins=[brokers]) as live:
        used = await world.client.create(connection("used"))
        other = await world.client.create(connection("other"))
        data = {"metadata": {"name": "orders"}, "spec": {"connection": used.metadata.name}}
        topic = await world.client.create(kw.from_dict(data, KafkaTopic))
        await world.reaches(topic)
        await live.settle()
        brokers.reads.clear()
        await world.edit(other, bootstrapServers=["elsewhere.example:9093"])
        await live.settle()
        assert name not in brokers.reads
        await world.edit(used, bootstrapServers=["elsewhere.example:9093"])
        await live.settle()
        assert name in brokers.reads
        for obj in (topic, used, other):
            await world.client.delete(obj)
            await world.gone(obj)
