import dataclasses
import gc
import math
from argparse import ArgumentParser, Namespace
from pathlib import Path

from kubewright.cli.common import add_list, add_login, add_switch, add_target
from kubewright.cli.target import load
from kubewright.client.deadlines import Deadlines
from kubewright.model.errors import Error
from kubewright.runtime.leaderelection import shards
from kubewright.runtime.manager import logs, process


def arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_target(parser)
    add_login(parser)
    add("--as", dest="as_user", metavar="USER", help="act as this user or ServiceAccount")
    add_list(parser, "-n", "--namespace", metavar="NAME", help="work only here; default: in all")
    add("-l", "--selector", help="reconcile only the objects with these labels")
    add_switch(parser, "--leader-elect", "work only while holding a Lease, beside other copies")
    text = "share the objects among up to N copies, through that Lease"
    add("--shards", type=int, default=0, metavar="N", help=text)
    add("--leader-election-namespace", metavar="NAME", help="default: the pod's or kubeconfig's")
    add("--leader-election-id", metavar="NAME", help="the Lease's name; default: the operator's")
    for flag, port, what in (
        ("--metrics-bind-address", 8080, "/metrics"),
        ("--health-probe-bind-address", 8081, "/healthz and /readyz"),
        ("--webhook-bind-address", 9443, "webhooks, if there are any"),
    ):
        text = f"for {what}; default: :{port}; 0 turns it off"
        add(flag, default=f":{port}", metavar="HOST:PORT", help=text)
    text = "serve the tls.crt and tls.key found here, instead of making them"
    add("--webhook-cert-dir", type=Path, metavar="DIR", help=text)
    levels = "debug", "info", "warning", "error"
    add("--log-level", choices=levels, default="info", help="default: info")
    formats = "auto", "text", "json"
    add("--log-format", choices=formats, default="auto", help="auto: text on a terminal, else JSON")
    add_switch(parser, "--trace", "export OpenTelemetry spans, as the OTEL_* variables direct")
    add_list(parser, "--deadline", metavar="NAME=SECONDS", help="any field of kw.Deadlines")


def main(args: Namespace) -> None:
    gc.disable()  # until start-up is over: it makes many objects, and hardly any garbage
    operator = load(args.target)
    settings = process.Settings(
        kubeconfig=args.kubeconfig,
        context=args.context,
        as_user=args.as_user,
        namespaces=args.namespace,
        selector=args.selector,
        leader_elect=args.leader_elect,
        shards=shards.checked(args.shards, operator.name, operator.shardable),
        lease_namespace=args.leader_election_namespace,
        lease_name=args.leader_election_id,
        metrics_address=args.metrics_bind_address,
        probe_address=args.health_probe_bind_address,
        webhook_address=args.webhook_bind_address,
        webhook_cert_dir=args.webhook_cert_dir,
        trace=args.trace,
        deadlines=_deadlines(args.deadline),
    )
    logs.configure(args.log_level, args.log_format)
    process.run(operator, settings)


def _deadlines(given: list[str]) -> Deadlines:
    names, values = [field.name for field in dataclasses.fields(Deadlines)], {}
    for item in given:
        name, _, text = item.replace("-", "_").partition("=")
        number = float(text) if text.replace(".", "", 1).isdecimal() else math.nan
        if name not in names or not number > 0:
            raise Error(f"--deadline takes NAME=SECONDS, not {item!r}; names: {', '.join(names)}")
        values[name] = number
    return Deadlines(**values)
