"""`kubewright undeploy` leaves the operator's namespace. It also leaves the CRDs and their objects,
unless you say otherwise.
"""

from argparse import ArgumentParser, Namespace

from kubewright.cli.flags import add_login, add_switch, add_target
from kubewright.cli.installation import add_namespace, namespace_for
from kubewright.cli.login import with_client
from kubewright.cli.output import print_stderr
from kubewright.cli.target import load
from kubewright.client.client import Client
from kubewright.manifests import crd_lifecycle
from kubewright.manifests.options import Options
from kubewright.model.errors import Error
from kubewright.shipping import rollout


def arguments(parser: ArgumentParser) -> None:
    add_target(parser)
    add_login(parser)
    add_namespace(parser)
    add_switch(parser, "--crds", "Remove the CRDs too. That is refused while they have objects.")
    add_switch(parser, "--force", "With --crds, delete the objects too, and so their children.")


def main(args: Namespace) -> None:
    if args.force and not args.crds:
        raise Error("--force only has a meaning with --crds")
    operator = load(args.target)
    options = Options(name=operator.name, namespace=namespace_for(operator, args))

    kept = []

    async def undeploy(client: Client) -> list[str]:
        removed = []
        if args.crds:
            others = await rollout.other_installations(client, options)
            if others:
                raise Error(f"an installation in {others[0]} needs the CRDs; check --namespace")
            # The CRDs go first, while the operator is still there to run its finalizers.
            removed += await crd_lifecycle.uninstall(client, operator, args.force)
        for obj in await rollout.undeploy(client, options):
            removed.append(f"{obj.kind} {obj.metadata.name}")
        kept.extend(await rollout.deployments_of_other_tools(client, options))
        return removed

    removed = with_client(args, undeploy)
    for name in removed:
        print(f"removed {name}")
    for deployment in kept:
        print_stderr(
            f"Deployment {deployment.metadata.name} is kept, since something else installed it. "
            "Remove it with that, such as `helm uninstall`."
        )
    if not removed and not kept:
        print(f"nothing in {options.namespace}")
    if removed and not args.crds:
        print_stderr("The CRDs and their objects remain. Finalizers and conversions now wait.")
