"""The flags that shape an installation, shared by the commands that make one."""

from argparse import ArgumentParser, Namespace

from kubewright.cli.common import add_list, add_switch
from kubewright.cli.target import setting
from kubewright.manifests.options import Options
from kubewright.runtime.leaderelection import shards
from kubewright.runtime.operator import Operator


def add_crd_shape(parser: ArgumentParser) -> None:
    parser.add_argument("-n", "--namespace", help="where the operator runs; default: NAME-system")
    add_switch(parser, "--cert-manager", "take the webhooks' certificate from cert-manager")
    add_switch(parser, "--no-descriptions", "make the CRDs smaller")
    parser.set_defaults(image="", replicas=None, shards=0, watch_namespace=[], monitoring=False)


def add_shape(parser: ArgumentParser) -> None:
    add_crd_shape(parser)
    parser.add_argument("--image", help="default: [tool.kubewright] image, else NAME:dev")
    parser.add_argument("--replicas", type=int, help="copies; default: 2, or one for each shard")
    parser.add_argument(
        "--shards", type=int, help="how many copies work at once, each on its share"
    )
    add_list(parser, "--watch-namespace", metavar="NAME", help="confine it here, with Roles")
    add_switch(parser, "--monitoring", "add a ServiceMonitor, alert rules and a Grafana dashboard")


def options_for(operator: Operator, args: Namespace) -> Options:
    return Options(
        name=operator.name,
        namespace=args.namespace or f"{operator.name}-system",
        image=args.image or (args.target is None and setting("image")) or "",
        replicas=max(2, args.shards) if args.replicas is None else args.replicas,
        shards=shards.checked(args.shards, operator.name, operator.shardable),
        watch=tuple(args.watch_namespace),
        cert_manager=args.cert_manager,
        monitoring=args.monitoring,
        descriptions=not args.no_descriptions,
    )
