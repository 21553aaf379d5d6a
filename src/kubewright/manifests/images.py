"""Validates and splits references to container images, such as `registry.example.com/name:1.0`."""

import re
from typing import NamedTuple

from kubewright.model.errors import Error

_REGISTRY = r"\w[-.\w]*(:\d+)?"
_PATH_PART = r"[a-z0-9][-._a-z0-9]*"
_TAG = r"\w[-.\w]*"
_DIGEST = r"\w+:[0-9a-f]+"
_IMAGE = rf"({_REGISTRY}/)?{_PATH_PART}(/{_PATH_PART})*(:{_TAG})?(@{_DIGEST})?"


class ImageReference(NamedTuple):
    """The parts of `repository:tag@digest`. The tag and the digest may be empty."""

    repository: str
    tag: str
    digest: str


def checked_image(image: str) -> str:
    """Return `image`, or raise `Error` if it is not a valid reference."""
    if not re.fullmatch(_IMAGE, image, re.ASCII):
        raise Error(f"{image!r} cannot name an image; use one like registry.example.com/name:1.0")
    return image


def split_image(image: str) -> ImageReference:
    name, _, digest = image.partition("@")
    repository, _, tag = name.rpartition(":")
    if not repository or "/" in tag:  # There is no colon, or it comes before a registry's port.
        return ImageReference(name, "", digest)
    return ImageReference(repository, tag, digest)
