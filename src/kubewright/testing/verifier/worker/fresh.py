"""A life in a new interpreter. Forks share their hash seed, and whatever was decided on import."""

import importlib
import importlib.util
import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from kubewright.runtime.operator import Operator
from kubewright.testing.stand_in import StandIn
from kubewright.testing.verifier.worker.main import live


class Place(NamedTuple):
    module: str
    file: str
    attribute: str

    def load(self) -> Any:
        try:
            module = importlib.import_module(self.module)
        except ImportError:  # it was loaded from its file, under a name of the loader's choosing
            spec = importlib.util.spec_from_file_location(self.module, self.file)
            assert spec and spec.loader
            module = sys.modules[self.module] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        return getattr(module, self.attribute, None)


def start(operator: Operator, stand_ins: Sequence[type[StandIn]]) -> socket.socket | None:
    """A line to the new process, which first says whether it has found everything."""
    homes = [getattr(r.function, "__module__", "") for r in operator.reconcilers]
    places = [_place(operator, homes), *(_place(cls, [cls.__module__]) for cls in stand_ins)]
    if not all(places):
        return None
    others = [Place(name, sys.modules[name].__file__ or "", "") for name in homes]
    ours, theirs = socket.socketpair()
    with theirs:
        subprocess.Popen(  # the shell ends at once, so that there is no child to wait for
            ["sh", "-c", '"$@" &', "-", sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
            env=os.environ | {"PYTHONHASHSEED": "random", "PYTHONPATH": os.pathsep.join(sys.path)},
            pass_fds=[theirs.fileno()],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ).wait()
    with Connection(os.dup(ours.fileno())) as line:
        line.send([tuple(place) for place in (*others, *places) if place])
    return ours


def _place(value: object, modules: Sequence[str]) -> Place | None:
    for name in (name for name in modules if name != "__main__" and name in sys.modules):
        for attribute, candidate in vars(sys.modules[name]).items():
            if candidate is value:
                return Place(name, sys.modules[name].__file__ or "", attribute)
    return None


if __name__ == "__main__":
    os.set_inheritable(int(sys.argv[1]), False)
    connection = Connection(int(sys.argv[1]))
    given = [Place(*place) for place in connection.recv()]
    found, *classes = [value for place in given if (value := place.load()) or place.attribute]
    if len(found.reconcilers) == len(given) - len(classes) - 1 and all(classes):
        connection.send(True)
        live(connection, found, classes)
