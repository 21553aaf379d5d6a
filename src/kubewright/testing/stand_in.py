"""An outside system as a plain object, and where an operator keeps its own."""

import contextlib
import importlib.util
import inspect
import sys
import warnings
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any, ClassVar

from kubewright.model.errors import DefinitionError, Error
from kubewright.runtime.base.providers import Opener, Provider
from kubewright.runtime.operator import Operator


class StandIn:
    """`class FakeCloud(StandIn, provider=cloud):` takes the place of that provider in tests.

    Each run of `verify` makes a new one, with no arguments, and pickles its attributes from one of
    the operator's processes to the next. With `retains=True`, it may hold things after a deletion.
    """

    provider: ClassVar[Provider[..., Any]]
    retains: ClassVar[bool] = False

    def __init_subclass__(
        cls, *, provider: Provider[..., Any] | None = None, retains: bool | None = None
    ) -> None:
        provider = provider or getattr(cls, "provider", None)
        if not isinstance(provider, Provider):
            raise DefinitionError(
                f"{cls.__name__} needs provider=, the @kw.provider to stand in for"
            )
        cls.provider, cls.retains = provider, cls.retains if retains is None else retains

    async def open(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        """Is given the provider's arguments, and yields the client. By default that is itself."""
        yield self

    def state(self) -> object:
        """What runs are compared by. By default, the attributes that do not start with `_`."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def failure(self) -> Exception:
        """What the real client raises when a call gets no answer."""
        return ConnectionError("the connection was lost (injected by verify)")


def opener(operator: Operator, stand_ins: Sequence[StandIn | type[StandIn]] | None) -> Opener:
    """Opens these in place of their providers; given None, those of `samples/stand_ins.py`."""
    is_chosen = stand_ins is not None
    if stand_ins is None:
        folder = samples_folder(operator)
        stand_ins = stand_ins_in(folder / "stand_ins.py")[0] if folder else []
    made = [each() if isinstance(each, type) else each for each in stand_ins]
    opens = {each.provider: contextlib.asynccontextmanager(each.open) for each in made}

    def open_one(source: Provider[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        if not (source in opens or is_chosen):
            warnings.warn(
                f"The provider `{source.name}` has no StandIn in {folder or 'samples'}, so the "
                "real system is used. If that is meant, pass stand_ins=[...].",
                stacklevel=1,
            )
        return opens.get(source, source.open)(*args, **kwargs)

    return open_one


def samples_folder(operator: Operator) -> Path | None:
    """`samples/`, beside the operator's module or else at its project's root."""
    source = operator.source
    if source is None and operator.reconcilers:
        module = inspect.getmodule(operator.reconcilers[0].function)
        source = Path(module.__file__) if module and module.__file__ else None
    for folder in source.parents if source else ():
        if (folder / "samples").is_dir():
            return folder / "samples"
        if not (folder / "__init__.py").exists() and folder.name != "src":
            break
    return None


def stand_ins_in(path: Path) -> tuple[list[type[StandIn]], list[str]]:
    """A file's stand-ins, of which the last for each provider counts; and its `IGNORE`."""
    spec = importlib.util.spec_from_file_location("_kubewright_stand_ins", path)
    if spec is None or spec.loader is None or not path.is_file():
        return [], []
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise Error(f"cannot import {path}: {type(error).__name__}: {error}") from None
    classes = [value for value in vars(module).values() if isinstance(value, type)]
    found = [cls for cls in classes if issubclass(cls, StandIn) and cls is not StandIn]
    return list({cls.provider: cls for cls in found}.values()), list(vars(module).get("IGNORE", ()))
