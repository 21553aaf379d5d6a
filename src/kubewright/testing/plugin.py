"""The pytest fixtures, which pytest finds by itself wherever kubewright is installed."""

import contextlib
import functools
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

import pytest

from kubewright.runtime.operator import Operator
from kubewright.testing.cluster import LocalCluster
from kubewright.testing.runner import Running, running
from kubewright.testing.verification import verify
from kubewright.testing.verifier.report import Report

try:
    from pytest_asyncio import fixture as async_fixture
except ImportError:  # pytest loads this module even in a project without pytest-asyncio.
    async_fixture = pytest.fixture  # type: ignore[assignment]


@pytest.fixture(scope="session")
def kube_cluster() -> Iterator[LocalCluster]:
    """Start one local cluster for the whole test run."""
    with LocalCluster() as cluster:
        yield cluster


@pytest.fixture
def kube_namespace(kube_cluster: LocalCluster) -> Iterator[str]:
    """Create a namespace for this test, and delete it afterwards."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    kube_cluster.kubectl("create", "namespace", name)
    yield name
    kube_cluster.kubectl("delete", "namespace", name, "--wait=false", "--ignore-not-found")


@async_fixture
async def kube_run(
    kube_cluster: LocalCluster, kube_namespace: str
) -> AsyncIterator[Callable[..., Awaitable[Running]]]:
    """`await kube_run(operator)` runs an operator in this test's namespace, until the test ends."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(operator: Operator, *more_namespaces: str, **options: Any) -> Running:
            run = running(operator, kube_cluster, kube_namespace, *more_namespaces, **options)
            return await stack.enter_async_context(run)

        yield start


@pytest.fixture(scope="session")
def kube_verify() -> Iterator[Callable[..., Report]]:
    """`kube_verify(operator)` calls `verify`, on a separate cluster that all its calls share."""
    with LocalCluster() as cluster:
        yield functools.partial(verify, cluster=cluster)
