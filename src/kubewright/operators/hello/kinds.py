"""The HelloApp kind. These docstrings become the descriptions in its CRD."""

from typing import Annotated

import kubewright as kw


class HelloAppSpec(kw.Model):
    """The spec says which image to run, and in how many pods."""

    image: Annotated[str, kw.Schema(min_length=1), kw.Column("Image", wide=True)]
    """The container image to run."""
    size: Annotated[int, kw.Schema(ge=0, le=2**31 - 1), kw.Column("Size")] = 1
    """The number of pods to run."""


class HelloAppStatus(kw.Status):
    """The status says how the pods are doing."""

    ready_replicas: Annotated[int, kw.Column("Available")] = 0
    """The number of pods that are ready."""


class HelloApp(
    kw.Resource,
    group="hello.kubewright.dev",
    version="v1",
    scale=kw.Scale(spec="size", status="ready_replicas"),
):
    """A HelloApp runs a container image as a Deployment."""

    spec: HelloAppSpec
    status: HelloAppStatus = kw.field(default_factory=HelloAppStatus)
