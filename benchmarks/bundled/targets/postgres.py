"""The postgres operator, with stand-ins for what runs in the pods, and their calls counted.

Two files lie beside the kubeconfig. `stand-ins.pickle` is the stand-ins' state, which SIGUSR1 saves
for the next process. `unreachable` names the clusters whose pods do not answer.
"""

import asyncio
import contextlib
import os
import pickle
import signal
from pathlib import Path

from bundled.targets.calls import CALLS
from kubewright.operators.postgres import names, operator
from kubewright.operators.postgres.clients import patroni, pod_exec
from kubewright.operators.postgres.samples.stand_ins import FakeAgent, FakePatroni

__all__ = ["operator"]

STATE = Path(os.environ["KUBECONFIG"]).with_name("stand-ins.pickle")
UNREACHABLE = STATE.with_name("unreachable")


def is_unreachable(pod):
    return pod is not None and pod.metadata.labels[names.CLUSTER] in UNREACHABLE.read_text().split()


class Patroni(FakePatroni):
    """A Patroni whose unreachable members take as long to time out as the real ones."""

    async def read_state(self, members):
        CALLS.labels("Patroni").inc(len(members) + 2)  # It also reads /cluster and /config.
        if any(is_unreachable(member.pod) for member in members):
            await asyncio.sleep(patroni.READ_TIMEOUT_SECONDS)
            return patroni.ClusterState()
        return await super().read_state(members)


class Agent:
    """Counts each call to a `FakeAgent`, which stands for one exec, and lets some time out."""

    def __init__(self, fake):
        self._fake = fake

    def __getattr__(self, name):
        async def call(pod, *arguments, **keywords):
            CALLS.labels("exec").inc()
            if is_unreachable(pod):
                await asyncio.sleep(pod_exec.CONNECT_TIMEOUT_SECONDS)
                raise self._fake.failure()
            return await getattr(self._fake, name)(pod, *arguments, **keywords)

        return call


def save(*_):
    STATE.write_bytes(pickle.dumps([fake_patroni, fake_agent]))


fake_patroni = Patroni()
fake_agent = FakeAgent()
if STATE.exists():
    fake_patroni, fake_agent = pickle.loads(STATE.read_bytes())
signal.signal(signal.SIGUSR1, save)
patroni.patroni_client.open = lambda *_: contextlib.nullcontext(fake_patroni)
pod_exec.agent_client.open = lambda *_: contextlib.nullcontext(Agent(fake_agent))
