"""`kubewright uninstall` refuses while the CRDs have objects, unless you pass --force."""

from argparse import ArgumentParser, Namespace

from kubewright.cli.flags import add_login, add_switch, add_target
from kubewright.cli.login import with_client
from kubewright.cli.target import load
from kubewright.client.client import Client
from kubewright.manifests import crd_lifecycle


def arguments(parser: ArgumentParser) -> None:
    add_target(parser)
    add_login(parser)
    add_switch(parser, "--force", "Delete the objects too, and so their children.")
    add_switch(
        parser,
        "--abandon",
        "Remove the operator's finalizers from every object, which skips their cleanup.",
    )


def main(args: Namespace) -> None:
    operator = load(args.target)

    async def uninstall(client: Client) -> list[str]:
        return await crd_lifecycle.uninstall(client, operator, args.force, args.abandon)

    removed = with_client(args, uninstall)
    for name in removed:
        print(f"removed {name}")
    if not removed:
        print("no CRDs to remove")
