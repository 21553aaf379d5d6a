"""It uses a local cluster of its own. The exit status is 0 if all is well, 1 for a finding, and 2
if it could not run."""

import os
import shlex
import sys
import traceback
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from kubewright.cli.common import add_json, add_list, add_switch, add_target, print_json, say
from kubewright.cli.target import load, samples
from kubewright.model.errors import Error
from kubewright.testing.stand_in import samples_folder, stand_ins_in
from kubewright.testing.verification import CHANGES
from kubewright.testing.verifier.checks.registry import NAMES
from kubewright.testing.verifier.harness.samples import read
from kubewright.testing.verifier.report import Report
from kubewright.testing.verifier.session import Session


def arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_target(parser)
    text = "a file or folder of objects; default: the operator's samples/"
    add("-f", "--filename", type=Path, action="append", default=[], metavar="SAMPLES", help=text)
    add("--stand-ins", type=Path, metavar="FILE", help="default: samples/stand_ins.py")
    add_list(
        parser, "--only", metavar="CASE", help=f"a finding's case, or any of: {', '.join(NAMES)}"
    )
    add_list(
        parser, "--ignore", metavar="PATH", help="neither compare nor change it: status.history"
    )
    text = f"how many spec changes to make up; default: {CHANGES}"
    add("--changes", type=int, default=CHANGES, metavar="N", help=text)
    add_switch(parser, "--thorough", "give each fault a run of its own")
    add("-x", "--first", action="store_true", help="stop at the first finding")
    add("-y", "--yes", action="store_true", help="call real outside systems without asking")
    add_json(parser)


def main(args: Namespace) -> int:
    try:
        report = _verify(args)
    except Error as error:
        say(f"error: {error}")
        return 2
    except Exception:  # Python's own status for this would pass for a finding
        traceback.print_exc()
        return 2
    for finding in report.findings:
        finding.replay = shlex.join(["kubewright", "verify", *_again(args), "--only", finding.case])
    if args.json:
        print_json(report)
    else:
        print(report.text(with_writes=bool(args.only)))
    return int(bool(report.findings))


def _verify(args: Namespace) -> Report:
    def warn(text: str) -> None:
        say(f"warning: {text}")
        if sys.stdin.isatty() and not args.yes:
            say("Go on? [y/N]")
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise Error("nothing was called; write a StandIn, or pass --yes")

    os.environ["KUBECONFIG"] = os.devnull  # before the author's code is so much as imported
    os.environ.pop("KUBERNETES_SERVICE_HOST", None)
    operator = load(args.target)
    folder = samples_folder(operator)
    if args.stand_ins and not (args.stand_ins.is_file() and args.stand_ins.suffix == ".py"):
        raise Error(f"{args.stand_ins} is not a Python file; check --stand-ins")
    path = args.stand_ins or (folder and folder / "stand_ins.py")
    documents = read(args.filename or samples(operator))
    stand_ins, ignored = stand_ins_in(path) if path else ([], [])
    options = args.only, [*args.ignore, *ignored], args.changes, args.thorough, args.first
    return Session(operator, documents, stand_ins, *options, say, warn).run()


def _again(args: Namespace) -> Iterator[str]:
    yield from filter(None, [args.target])
    yield from (f"--filename={path}" for path in args.filename)
    yield from (f"--ignore={path}" for path in args.ignore)
    yield from [f"--stand-ins={args.stand_ins}"] if args.stand_ins else ()
    yield from [f"--changes={args.changes}"] if args.changes != CHANGES else ()
