"""Applies a command's --kubeconfig, --context and --as, also to the operator's own code."""

import asyncio
import contextlib
import hashlib
import json
import os
from argparse import Namespace
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import TypeVar

from kubewright.client import default_login
from kubewright.client.client import Client
from kubewright.client.config import kubeconfig_paths
from kubewright.client.default_login import NO_CLUSTER, Login

T = TypeVar("T")


def with_client(
    args: Namespace, job: Callable[[Client], Awaitable[T]], field_manager: str = "kubewright"
) -> T:
    """Run an async job with a client of the cluster that the flags name, and return its result."""

    async def main() -> T:
        async with Client(args.kubeconfig, args.context, field_manager=field_manager) as client:
            return await job(client)

    return asyncio.run(main())


@contextlib.contextmanager
def applied(args: Namespace) -> Iterator[None]:
    """Send `kw.Client()`, and programs such as kubectl, to the cluster that the flags name."""
    login = Login(context=args.context or None, as_user=getattr(args, "as_user", None))
    variables = {}
    if args.kubeconfig or args.context:
        login.files = kubeconfig_paths(args.kubeconfig)
        variables["KUBECONFIG"] = os.pathsep.join(map(str, _files_to_export(login)))
    with default_login.for_process(login), default_login.exported(variables):
        yield


def _files_to_export(login: Login) -> list[Path]:
    """Return the files for $KUBECONFIG.

    No environment variable selects a context, so a file that holds only that choice is added.
    """
    if not login.context:
        return list(login.files)
    try:
        context_file = _write_context_file(login.context)
    except OSError:
        # The file system may be read-only. To reach no cluster is safer than to reach a wrong one.
        return [NO_CLUSTER]
    # kubectl lets the first file win, and Python's `kubernetes` package lets the last one win.
    return [context_file, *login.files, context_file]


def _write_context_file(context: str) -> Path:
    """Write a kubeconfig that only selects the context, and return its path.

    It goes in kubewright's cache folder, and is not a temporary file, since `kubewright run` may be
    killed before it could remove one.
    """
    from kubewright.testing.programs import cache_dir

    content = json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": context})
    path = cache_dir() / "contexts" / hashlib.sha256(content.encode()).hexdigest()[:16]
    path.parent.mkdir(parents=True, exist_ok=True)
    # It is renamed into place, so that another process never reads half a file.
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_text(content)
    return draft.replace(path)
