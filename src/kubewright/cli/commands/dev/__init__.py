"""`kubewright dev` runs the operator with only the permissions that its manifests give it. With
--context or --kubeconfig it uses that cluster instead of a local one. There it applies samples only
if you name them, serves no webhooks, and leaves the CRDs when it ends.
"""

import asyncio
import contextlib
import signal
from argparse import ArgumentParser, Namespace
from pathlib import Path

from kubewright.cli.commands.dev.inspection import inspect_operator
from kubewright.cli.commands.dev.session import STOP_SIGNALS, Session, SessionConfig
from kubewright.cli.flags import add_login, add_target
from kubewright.cli.output import print_stderr
from kubewright.client import default_login
from kubewright.client.config import load_config
from kubewright.testing import LocalCluster
from kubewright.testing.workspace import Workspace, free_ports


def arguments(parser: ArgumentParser) -> None:
    add_target(parser)
    add_login(parser)
    parser.add_argument(
        "-f",
        "--filename",
        type=Path,
        action="append",
        default=[],
        help="Apply the objects in this file or folder, instead of the operator's samples.",
    )
    parser.add_argument(
        "--kubernetes",
        metavar="VERSION",
        help="The Kubernetes version of the local cluster. The default is 1.34.",
    )


def main(args: Namespace) -> None:
    # Each of these now raises KeyboardInterrupt, so that the cleanup always runs.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        if args.kubeconfig or args.context:
            _run_on_users_cluster(args)
        else:
            _run_on_local_cluster(args)


def _run_on_users_cluster(args: Namespace) -> None:
    namespace = load_config(args.kubeconfig, args.context).namespace
    info = inspect_operator(args.target, namespace, webhook_url="")
    config = SessionConfig(args.target, args.filename, args.kubeconfig, args.context)
    with Workspace() as workspace:
        asyncio.run(Session(config, workspace).run(info))


def _run_on_local_cluster(args: Namespace) -> None:
    [port] = free_ports(1)
    webhook_url = f"https://127.0.0.1:{port}"
    # The operator's code must never reach the cluster in the user's own kubeconfig.
    with default_login.only(default_login.NO_CLUSTER):
        # The code is loaded first, so that a mistake in it shows without a wait for the cluster.
        info = inspect_operator(args.target, "default", webhook_url)
        print_stderr("Starting etcd, kube-apiserver and kube-controller-manager ...")
        with (
            LocalCluster(args.kubernetes) as cluster,
            default_login.only(cluster.kubeconfig),
            Workspace() as workspace,
        ):
            config = SessionConfig(
                args.target,
                args.filename,
                cluster.kubeconfig,
                local_cluster=cluster,
                webhook_url=webhook_url,
            )
            asyncio.run(Session(config, workspace).run(info))
