import re
import sys
from argparse import ArgumentParser, Namespace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from kubewright.cli.common import add_login, add_switch, add_target, say, with_client
from kubewright.cli.shape import add_shape, options_for
from kubewright.cli.target import load, project, samples
from kubewright.manifests import cluster
from kubewright.manifests.compatibility import breaking_changes
from kubewright.manifests.crd import crds
from kubewright.manifests.formats import Release, document, folder, helm, kustomize, olm
from kubewright.manifests.installation import installation
from kubewright.manifests.options import Json
from kubewright.model import yaml
from kubewright.model.codec import encode
from kubewright.model.errors import Error
from kubewright.runtime.operator import Operator

LAST_APPLIED_LIMIT = 256 << 10
FORMATS = {"helm": helm.files, "kustomize": kustomize.files, "olm": olm.files}
_SEMVER = r"(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(-[0-9a-z]+([.-][0-9a-z]+)*)?"


def arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_target(parser)
    add_switch(parser, "--crds", "only the CRDs")
    add("--format", choices=["yaml", *FORMATS], default="yaml", help="all but yaml need -o")
    add("-o", "--output", type=Path, metavar="DIR", help="write files here instead of printing")
    add_shape(parser)
    add("--version", dest="release", help="of a chart or bundle; default: the project's")
    add("--channel", default="stable", help="of a bundle; default: stable")
    add("--replaces", metavar="VERSION", help="of a bundle; default: the one that is in DIR")
    add("--skip-range", default="", metavar="RANGE", help="versions that a bundle also upgrades")
    add_switch(parser, "--check", "write nothing, and fail if a CRD changes in a breaking way")
    text = "for --check: the earlier CRDs; default: those in DIR, else those in the cluster"
    add("--against", type=Path, metavar="PATH", help=text)
    add_login(parser)


def main(args: Namespace) -> int:
    operator = load(args.target)
    options = options_for(operator, args)
    objects = (crds if args.crds else installation)(operator, options)
    if args.check or args.against:
        return _check(crds(operator, options), args)
    if not objects:
        raise Error(f"{operator.name} defines no kind; is the module of its reconciler imported?")
    for obj in objects:
        if (size := len(encode(obj))) > LAST_APPLIED_LIMIT:
            say(
                f"warning: {obj['metadata']['name']} is {size >> 10} KiB, too much for plain "
                "`kubectl apply`; use --server-side, or --no-descriptions"
            )
    if args.format != "yaml" and (args.crds or not args.output):
        raise Error(f"--format {args.format} writes a whole folder; give -o DIR, and no --crds")
    if not args.output:
        sys.stdout.buffer.write(yaml.dump(objects).encode())
        return 0
    form = "crds" if args.crds else args.format
    if form in FORMATS:
        files = FORMATS[form](operator, options, _release(operator, args))
    else:
        files = {f"{operator.name}{'-crds' * args.crds}.yaml": document(*objects)}
    for path in folder.write(args.output, f"{operator.name} as {form}", files):
        say(f"Removed {path}")
    return 0


def _check(new: list[Json], args: Namespace) -> int:
    if path := args.against or args.output:
        inner = [path / name for name in ("files", "manifests") if (path / name).is_dir()]
        old = cluster.crds_in(file for part in inner or [path] for file in yaml.files_in(part))
        groups = {crd["spec"]["group"] for crd in new}  # the folder may hold other operators too
        old = [crd for crd in old if crd["spec"]["group"] in groups] or old
        if not old:
            raise Error(f"{path} holds no CRD to compare with")
    else:
        names = {crd["metadata"]["name"] for crd in new}
        installed = with_client(args, cluster.installed_crds)
        old = [crd for crd in installed if crd["metadata"]["name"] in names]
    changes = breaking_changes(old, new)
    print("\n".join(changes) or f"no breaking change to {len(old)} CRDs")
    return 1 if changes else 0


def _release(operator: Operator, args: Namespace) -> Release:
    about = (project() or (None, {}))[1].get("project", {}) if args.target is None else {}
    number = (args.release or about.get("version") or version("kubewright")).removeprefix("v")
    replaces = (args.replaces or _previous(operator, args, number)).removeprefix("v")
    for text in filter(None, (number, replaces)):
        if not re.fullmatch(_SEMVER, text):
            raise Error(f"{text!r} is not a version such as 1.2.3 or 1.2.3-rc.1; see --version")
    if replaces and _order(replaces) >= _order(number):
        raise Error(f"{number} cannot replace {replaces}; raise --version, or give --replaces")
    if not re.fullmatch(r"[\w.-]+", args.channel):
        raise Error(f"{args.channel!r} cannot name a channel; use a word such as stable")
    examples = [data for path in samples(operator) for data in yaml.load_objects(path)]
    description = about.get("description") or f"The {operator.name} operator."
    return Release(number, description, examples, args.channel, replaces, args.skip_range)


def _previous(operator: Operator, args: Namespace, number: str) -> str:
    """The bundle that is already in the folder is the one that this upgrades."""
    if args.format != "olm" or not (path := args.output / olm.csv_path(operator)).is_file():
        return ""
    spec = next(iter(yaml.load_objects(path)), {}).get("spec", {})
    kept = str(spec.get("replaces", "")).removeprefix(f"{operator.name}.")
    return kept if spec.get("version") == number else str(spec.get("version", ""))


def _order(number: str) -> tuple[Any, ...]:
    """As semantic versioning has it: a pre-release comes before its release."""
    core, _, early = number.partition("-")
    tags = [(0, int(tag), "") if tag.isdecimal() else (1, 0, tag) for tag in early.split(".")]
    return [int(part) for part in core.split(".")], not early, tags
