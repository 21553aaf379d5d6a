"""After `kubewright migrate`, older versions can be dropped from the CRDs. The operator must be
running, to convert the objects.
"""

from argparse import ArgumentParser, Namespace

from kubewright.cli.flags import add_login, add_target
from kubewright.cli.login import with_client
from kubewright.cli.target import load
from kubewright.manifests import crd_lifecycle


def arguments(parser: ArgumentParser) -> None:
    add_target(parser)
    add_login(parser)


def main(args: Namespace) -> None:
    operator = load(args.target)
    counts = with_client(args, lambda client: crd_lifecycle.migrate(client, operator))
    for name, count in counts.items():
        print(f"migrated {count} {name}")
    if not counts:
        print("nothing to migrate")
