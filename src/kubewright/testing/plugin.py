"""Fixtures, which pytest finds by itself wherever kubewright is installed."""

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
except ImportError:  # pytest loads this in every project that has kubewright, async or not
    async_fixture = pytest.fixture  # type: ignore[assignment]


@pytest.fixture(scope="session")
def kube_cluster() -> Iterator[LocalCluster]:
    """One local cluster for the whole test run."""
    with LocalCluster() as cluster:
        yield cluster


@pytest.fixture
def kube_namespace(kube_cluster: LocalCluster) -> Iterator[str]:
    """A new namespace for this test."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    kube_cluster.kubectl("create", "namespace", name)
    yield name
    kube_cluster.kubectl("delete", "namespace", name, "--wait=false", "--ignore-not-found")


@async_fixture
async def kube_run(
    kube_cluster: LocalCluster, kube_namespace: str
) -> AsyncIterator[Callable[..., Awaitable[Running]]]:
    """`await kube_run(operator)` runs it in this test's namespace, until the test ends."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(operator: Operator, *more: str, **options: Any) -> Running:
            run = running(operator, kube_cluster, kube_namespace, *more, **options)
            return await stack.enter_async_context(run)

        yield start


@pytest.fixture(scope="session")
def kube_verify() -> Iterator[Callable[..., Report]]:
    """`verify`, on a cluster that all its calls share."""
    with LocalCluster() as cluster:
        yield functools.partial(verify, cluster=cluster)
