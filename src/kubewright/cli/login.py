"""Makes a command's --kubeconfig, --context and --as apply to the author's own code too."""

import contextlib
import hashlib
import json
import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from kubewright.client import default_login
from kubewright.client.config import kubeconfig_paths
from kubewright.client.default_login import NO_CLUSTER, Login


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
    """No variable selects a context, so a file that holds only that choice is merged in first."""
    if not login.context:
        return list(login.files)
    try:
        choice = _context_file(login.context)
    except OSError:  # as on a read-only file system
        return [NO_CLUSTER]
    return [choice, *login.files, choice]  # Python's `kubernetes` package lets the last file win


def _context_file(context: str) -> Path:
    """The file is in the cache, since `run` can end at any moment without cleaning up."""
    from kubewright.testing.programs import cache_dir

    content = json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": context})
    path = cache_dir() / "contexts" / hashlib.sha256(content.encode()).hexdigest()[:16]
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_text(content)
    return draft.replace(path)
