"""It runs under its own RBAC. With --context or --kubeconfig it uses that cluster instead; there it
applies no samples unless told, serves no webhooks, and leaves the CRDs when it ends.
"""

import asyncio
import contextlib
import signal
from argparse import ArgumentParser, Namespace
from pathlib import Path

from kubewright.cli.common import add_login, add_target, say
from kubewright.cli.dev.build import inspect
from kubewright.cli.dev.session import Session
from kubewright.client import default_login
from kubewright.client.config import load_config
from kubewright.testing import LocalCluster
from kubewright.testing.workspace import Workspace, free_ports


def arguments(parser: ArgumentParser) -> None:
    add_target(parser)
    add_login(parser)
    text = "objects to apply, instead of those in the operator's samples folder"
    parser.add_argument("-f", "--filename", type=Path, action="append", default=[], help=text)
    parser.add_argument(
        "--kubernetes", metavar="VERSION", help="of the local cluster; default: 1.34"
    )


def main(args: Namespace) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        cluster, local = None, not (args.kubeconfig or args.context)
        namespace = "default" if local else load_config(args.kubeconfig, args.context).namespace
        url = f"https://127.0.0.1:{free_ports(1)[0]}" if local else ""
        if local:
            stack.enter_context(default_login.only(default_login.NO_CLUSTER))
        first = inspect(args.target, namespace, url)  # a mistake shows before a cluster is started
        if local:
            say("Starting etcd, kube-apiserver and kube-controller-manager ...")
            cluster = stack.enter_context(LocalCluster(args.kubernetes))
            args.kubeconfig = cluster.kubeconfig
            stack.enter_context(default_login.only(cluster.kubeconfig))
        asyncio.run(Session(args, cluster, stack.enter_context(Workspace()), url).run(first))
