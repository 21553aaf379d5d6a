"""`why` on objects that are really stuck, under a real scheduler and kubelet."""

import json

import pytest

from kubewright.manifests.crd import crds
from kubewright.manifests.options import Options
from kubewright.model import yaml
from kubewright.operators import hello
from kubewright.testing import eventually
from support.kinds import Widget
from support.processes import cli
from support.world import crd_of

STUCK = """
apiVersion: hello.kubewright.dev/v1
kind: HelloApp
metadata: {name: typo}
spec: {image: "REGISTRY/ngnix:1"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers: [{name: db, image: BUSYBOX, volumeMounts: [{name: data, mountPath: /data}]}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      storageClassName: fast
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: locked-out}
spec:
  containers: [{name: c, image: BUSYBOX, envFrom: [{secretRef: {name: login}}]}]
---
apiVersion: v1
kind: Pod
metadata: {name: crashing}
spec:
  containers:
  - name: c
    image: BUSYBOX
    command: [sh, -c, "echo no config file; exit 3"]
    terminationMessagePolicy: FallbackToLogsOnError
---
apiVersion: batch/v1
kind: Job
metadata: {name: greedy}
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: c, image: BUSYBOX, resources: {requests: {cpu: "500"}}}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: held, finalizers: [example.com/backup]}
---
apiVersion: test.kubewright.dev/v1
kind: Widget
metadata: {name: unseen}
"""
CAUSES = {
    "helloapp/typo": ("ImagePull", "Pod", "ngnix:1 cannot be pulled"),
    "sts/db": ("UnboundVolume", "PersistentVolumeClaim", '"fast" not found'),
    "pod/locked-out": ("MissingSecret", "Secret", "does not exist"),
    "pod/crashing": ("Crashing", "Pod", "exits with status 3: no config file"),
    "job/greedy": ("Unschedulable", "Pod", "Insufficient cpu"),
    "cm/held": ("StuckFinalizer", "ConfigMap", "example.com/backup"),
    "widget/unseen": ("NoOperator", "Widget", "no operator is running"),
}


@pytest.fixture
def names(world):
    async def names(target, reason, kind, words):
        def check():
            result = cli("why", target, "--json", "-n", world.namespace, KUBECONFIG=kubeconfig)
            cause = json.loads(result.stdout)["cause"] or {}
            assert (cause.get("reason"), cause.get("subject", " ").split(" ")[0]) == (reason, kind)
            assert words in cause["message"], cause
            return True

        kubeconfig = str(world.cluster.kubeconfig)
        await eventually(check, 120)

    return names


async def test_each_stuck_object_gets_its_root_cause(world, names):
    registry = world.cluster.registry
    ours = crds(hello.operator, Options(name="hello", namespace="default"))
    world.kubectl("apply", "--server-side", "-f-", input=yaml.dump([*ours, crd_of(Widget)]))
    async with world.run(hello.operator, install_crds=True):
        text = STUCK.replace("BUSYBOX", registry.image("busybox"))
        world.kubectl(
            "apply", "--server-side", "-f-", input=text.replace("REGISTRY", registry.address)
        )
        world.kubectl("delete", "cm/held", "--wait=false")
        await world.exists(await world.client.kind("apps/v1", "Deployment"), "typo")
        await world.reaches(await world.exists(hello.HelloApp, "typo"), "RollingOut")
        for target, expected in CAUSES.items():
            await names(target, *expected)

    image = f"--image={registry.address}/absent-operator"
    manifests = cli("manifests", "hello", image, f"--namespace={world.namespace}").stdout
    world.kubectl("apply", "--server-side", "--force-conflicts", "-f-", input=manifests)
    await names("helloapp/typo", "NoOperator", "HelloApp", "absent-operator cannot be pulled")
    world.kubectl("delete", "deploy,sts,job,pod,helloapp,widget", "--all", "--wait=false")
