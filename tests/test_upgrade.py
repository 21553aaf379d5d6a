"""What the released version stored is taken over as it is, and is still pruned and protected."""

import pytest

import kubewright as kw
from kubewright.k8s.apps.v1 import Deployment
from kubewright.k8s.core.v1 import ConfigMap, PersistentVolumeClaim, Pod, Secret
from kubewright.operators import hello
from kubewright.testing import eventually
from support.backups import backed_up, lost
from support.operators import upgraded
from support.processes import Copy
from support.released import released_source
from support.world import meta

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def released_path(tmp_path_factory):
    return released_source(tmp_path_factory.mktemp("released"))


@pytest.fixture
def start_released(world, workspace, released_path):
    def start(target, *namespaces):
        kubeconfig = world.cluster.kubeconfig_for("released", ["system:masters"])
        flags = [f"--namespace={name}" for name in (world.namespace, *namespaces)]
        return Copy(workspace, target, kubeconfig, *flags, PYTHONPATH=released_path)

    return start


@pytest.fixture
async def other(world):
    return await world.another_namespace()


@pytest.fixture
async def widget(world, other, workspace, start_released, released_path):
    """A parent that the released version has brought to Ready. That version has stopped."""
    released = start_released(upgraded.__file__, other)
    widget = await world.widget(items=["a", "b"], ref=other)
    await world.reaches(widget)
    workspace.stop(released.process, grace=10)
    assert (await world.status(widget))["seen"].startswith(released_path.partition(":")[0])
    return await world.get(widget)


async def everything(world, *namespaces, kinds=(*upgraded.OWNS, Pod)):
    found = []
    for namespace in namespaces:
        for kind in kinds:
            found += await world.client.list(kind, namespace=namespace)
    return [obj for obj in found if obj.metadata.name != "kube-root-ca.crt"]


async def test_an_upgrade_writes_to_no_child_and_restarts_no_pod(world, other, widget):
    before = await everything(world, world.namespace, other)
    assert sum(obj.kind == "Pod" for obj in before) == 4
    async with world.run(upgraded.operator, other) as running:
        await world.shows(widget, seen=kw.__file__)
        await running.settle()
        await world.reaches(widget)
    after = await everything(world, world.namespace, other)
    assert [obj.metadata.uid for obj in after] == [obj.metadata.uid for obj in before]
    assert await lost(world.client, *before) == []
    assert world.writes() == [("patch", "widgets/status", "w")]


async def test_the_hello_operator_is_upgraded_without_a_write(world, workspace, start_released):
    released = start_released("hello")
    app = hello.HelloApp(metadata=meta("app"), spec=hello.HelloAppSpec(image="a:1", size=2))
    await world.reaches(app := await world.client.create(app))
    workspace.stop(released.process, grace=10)
    before = await everything(world, world.namespace, kinds=[Deployment, Pod])
    async with world.run(hello.operator) as running:
        await running.settle()
        assert running.passes
        assert world.writes(running.user) == []
    assert (len(before), await lost(world.client, *before)) == (3, [])


async def test_old_children_are_pruned_and_their_copies_are_not(world, other, widget):
    kinds = [ConfigMap, PersistentVolumeClaim]
    children = await everything(world, world.namespace, other, kinds=kinds)
    third = await world.another_namespace()
    copies = []
    for child in children:
        name = child.metadata.name
        copies.append(await world.client.create(backed_up(child, name=f"{name}-copy")))
        referenced = backed_up(child, name=f"{name}-owned", keep=["ownerReferences"])
        copies.append(await world.client.create(referenced))
        moved = await world.client.create(backed_up(child, third))
        copies.append(moved)
        if child.kind == "PersistentVolumeClaim":  # As Velero does, restore managedFields too.
            managers = child.to_dict()["metadata"]["managedFields"]
            await world.client.patch(moved, {"metadata": {"managedFields": managers}})
    async with world.run(upgraded.operator, other, third) as running:
        await world.reaches(await world.edit(widget, items=["a"]))
        await running.settle()
        assert await lost(world.client, *children) == ["applied-b", "ensured-b", "remote-b"]
        assert await lost(world.client, *copies) == []
        await world.client.delete(widget)
        await world.gone(widget)
    assert await world.names(ConfigMap, namespace=other) == [
        f"remote-{item}-{suffix}" for item in "ab" for suffix in ("copy", "owned")
    ]


async def test_an_old_backup_is_restored_into_another_namespace(world, other, widget):
    home = await world.another_namespace()
    originals = await everything(world, world.namespace, kinds=[PersistentVolumeClaim, Secret])
    restored = [await world.client.create(backed_up(child, home)) for child in originals]
    parent = await world.widget(namespace=home, items=["a", "b"], ref=home)
    async with world.run(upgraded.operator, other, home) as running:
        await world.reaches(parent)
        await running.settle()
        assert await lost(world.client, *originals, *restored) == []
        assert await world.names(Secret, namespace=home) == await world.names(Secret)
        login = await world.client.get(Secret, "login", namespace=home)
        assert login.data == (await world.client.get(Secret, "login")).data
        await world.edit(parent, items=["a"])
        await eventually(lambda: lost(world.client, *restored))
        await running.settle()
    assert await lost(world.client, *originals, *restored) == ["applied-b", "ensured-b"]
