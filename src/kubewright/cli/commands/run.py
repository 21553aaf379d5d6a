"""`kubewright run` is the command that an operator's pod runs. It goes on until it is stopped."""

import dataclasses
import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

from kubewright.cli.flags import (
    add_kubeconfig_allow,
    add_list,
    add_login,
    add_set,
    add_switch,
    add_target,
)
from kubewright.cli.pyproject import project_setting
from kubewright.cli.settings import add_setting_flags, target_among
from kubewright.cli.target import load
from kubewright.client.deadlines import Deadlines
from kubewright.model.errors import Error
from kubewright.runtime.leaderelection import shards
from kubewright.runtime.manager import logs, process


def arguments(parser: ArgumentParser) -> None:
    # The operator's settings add flags, so `main` parses the words again once it has loaded it.
    parser.set_defaults(parser=parser)
    parser.add_argument(
        "-h", "--help", action="store_true", help="Show this help, with the operator's settings."
    )
    add_target(parser)
    add_set(parser)
    add_login(parser)
    add_kubeconfig_allow(parser)
    parser.add_argument(
        "--as", dest="as_user", metavar="USER", help="Impersonate this user or ServiceAccount."
    )
    add_list(
        parser,
        "-n",
        "--namespace",
        metavar="NAME",
        help="Watch only these namespaces. The default is all of them.",
    )
    parser.add_argument("-l", "--selector", help="Reconcile only the objects with these labels.")
    _add_leader_election_flags(parser)
    _add_server_flags(parser)
    _add_telemetry_flags(parser)
    add_list(
        parser,
        "--deadline",
        metavar="NAME=SECONDS",
        help="Change a timeout or an interval. NAME is any field of kw.Deadlines.",
    )


def _add_leader_election_flags(parser: ArgumentParser) -> None:
    add_switch(
        parser,
        "--leader-elect",
        "Reconcile only while holding a Lease, so that other replicas can stand by.",
    )
    parser.add_argument(
        "--shards",
        type=int,
        default=0,
        metavar="N",
        help="Divide the objects among up to N replicas, which coordinate through that Lease.",
    )
    parser.add_argument(
        "--leader-election-namespace",
        metavar="NAME",
        help="The Lease's namespace. The default is that of the pod or of the kubeconfig.",
    )
    parser.add_argument(
        "--leader-election-id",
        metavar="NAME",
        help="The Lease's name. The default is the operator's name.",
    )


def _add_server_flags(parser: ArgumentParser) -> None:
    def add_address(flag: str, port: int, what: str) -> None:
        parser.add_argument(
            flag,
            default=f":{port}",
            metavar="HOST:PORT",
            help=f"Where to serve {what}. The default is :{port}, and 0 turns it off.",
        )

    add_address("--metrics-bind-address", 8080, "/metrics")
    add_switch(
        parser,
        "--metrics-secure",
        "Serve /metrics over HTTPS, and only to clients that the API server lets get that path.",
    )
    parser.add_argument(
        "--metrics-cert-dir",
        type=Path,
        metavar="DIR",
        help="With --metrics-secure, use the tls.crt and tls.key in this folder.",
    )
    add_address("--health-probe-bind-address", 8081, "/healthz and /readyz")
    add_address("--webhook-bind-address", 9443, "webhooks, if there are any")
    parser.add_argument(
        "--webhook-cert-dir",
        type=Path,
        metavar="DIR",
        help="Serve webhooks with the tls.crt and tls.key in this folder, instead of making them.",
    )


def _add_telemetry_flags(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--log-level",
        choices=("debug", "info", "warning", "error"),
        default="info",
        help="The lowest level that is logged. The default is info.",
    )
    parser.add_argument(
        "--log-format",
        choices=("auto", "text", "json"),
        default="auto",
        help="The default, auto, means text on a terminal and JSON elsewhere.",
    )
    add_switch(parser, "--trace", "Export OpenTelemetry spans, as the OTEL_* variables direct.")


def main(args: Namespace) -> None:
    process.pause_garbage_collector()
    parser: ArgumentParser = args.parser
    target = target_among(parser, args) if args.unknown_words else args.target
    if args.help and target is None and not project_setting("operator"):
        parser.print_help()
        return
    operator = load(target)
    add_setting_flags(parser, operator, with_help=args.help)
    if args.help:
        parser.print_help()
        return
    args = parser.parse_args(args.words)
    if args.metrics_cert_dir and not args.metrics_secure:
        raise Error("--metrics-cert-dir only has a meaning with --metrics-secure")
    settings = operator.settings_loader.load(args.set, os.environ)
    options = process.RunOptions(
        kubeconfig=args.kubeconfig,
        context=args.context,
        as_user=args.as_user,
        kubeconfig_allow=args.kubeconfig_allow,
        namespaces=args.namespace,
        selector=args.selector,
        leader_elect=args.leader_elect,
        shards=shards.checked(args.shards, operator.name, operator.shardable),
        lease_namespace=args.leader_election_namespace,
        lease_name=args.leader_election_id,
        metrics_address=args.metrics_bind_address,
        metrics_secure=args.metrics_secure,
        metrics_cert_dir=args.metrics_cert_dir,
        probe_address=args.health_probe_bind_address,
        webhook_address=args.webhook_bind_address,
        webhook_cert_dir=args.webhook_cert_dir,
        trace=args.trace,
        deadlines=_parse_deadlines(args.deadline),
    )
    logs.configure(args.log_level, args.log_format)
    process.run(operator, options, settings)


def _parse_deadlines(items: list[str]) -> Deadlines:
    names = [field.name for field in dataclasses.fields(Deadlines)]
    seconds_by_name = {}
    for item in items:
        name, _, seconds = item.replace("-", "_").partition("=")
        if name not in names or not _is_positive_decimal(seconds):
            raise Error(f"--deadline takes NAME=SECONDS, not {item!r}; names: {', '.join(names)}")
        seconds_by_name[name] = float(seconds)
    return Deadlines(**seconds_by_name)


def _is_positive_decimal(text: str) -> bool:
    """Accept `2` and `0.5`, but not all that `float` does, such as `inf` and `nan`."""
    return text.replace(".", "", 1).isdecimal() and float(text) > 0
