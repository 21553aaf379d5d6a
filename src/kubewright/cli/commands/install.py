"""`kubewright install` returns once the API server serves the CRDs."""

from argparse import ArgumentParser, Namespace

from kubewright.cli.flags import add_login, add_target
from kubewright.cli.installation import add_crd_flags, options_for
from kubewright.cli.login import with_client
from kubewright.cli.target import load
from kubewright.manifests import cluster
from kubewright.manifests.crd import crds


def arguments(parser: ArgumentParser) -> None:
    add_target(parser)
    add_login(parser)
    add_crd_flags(parser)


def main(args: Namespace) -> None:
    operator = load(args.target)
    desired = crds(operator, options_for(operator, args))
    installed = with_client(args, lambda client: cluster.apply(client, desired))
    for crd in installed:
        print(f"installed {crd.metadata.name}")
