"""Stand-ins, which are fakes that replace providers in tests, and how an operator's are found."""

import contextlib
import importlib.util
import inspect
import sys
import warnings
from collections.abc import AsyncIterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

from kubewright.model.errors import DefinitionError, Error
from kubewright.runtime.base.providers import Opener, Provider
from kubewright.runtime.operator import Operator


class StandIn:
    """A fake that replaces a provider in tests: `class FakeCloud(StandIn, provider=cloud):`.

    Each run of `verify` creates a new one, with no arguments. When the operator crashes, the
    attributes are pickled and handed to its next process. With `retains=True`, the stand-in may
    still hold resources after the parents have been deleted.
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
        cls.provider = provider
        cls.retains = cls.retains if retains is None else retains

    async def open(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        """Take the provider's arguments, and yield the client. By default that is the stand-in."""
        yield self

    def state(self) -> object:
        """Return what `verify` compares: by default, the attributes that do not start with `_`."""
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def failure(self) -> Exception:
        """Return the exception that the real client raises when a call gets no answer."""
        return ConnectionError("the connection was lost (injected by verify)")


class StandInFile(NamedTuple):
    """What a file such as `samples/stand_ins.py` defines."""

    classes: Sequence[type[StandIn]] = ()
    """The stand-ins. Of several for one provider, only the last is here."""
    ignore: Sequence[str] = ()
    """The file's `IGNORE` list, which adds to the `--ignore` of `verify`."""


def provider_opener(
    operator: Operator, stand_ins: Sequence[StandIn | type[StandIn]] | None
) -> Opener:
    """Return a function that opens a provider's stand-in, or the provider if it has none.

    If `stand_ins` is None, those in `samples/stand_ins.py` are used. Since the caller has then made
    no choice, opening a real provider gives a warning.
    """
    uses_defaults = stand_ins is None
    folder = None
    if stand_ins is None:
        folder = samples_folder(operator)
        stand_ins = default_stand_ins(folder).classes
    instances = [item() if isinstance(item, type) else item for item in stand_ins]
    openers = {item.provider: contextlib.asynccontextmanager(item.open) for item in instances}

    def open_provider(provider: Provider[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        if provider in openers:
            return openers[provider](*args, **kwargs)
        if uses_defaults:
            warnings.warn(
                f"The provider `{provider.name}` has no StandIn in {folder or 'samples'}, so the "
                "real system is used. If that is meant, pass stand_ins=[...].",
                stacklevel=1,
            )
        return provider.open(*args, **kwargs)

    return open_provider


def samples_folder(operator: Operator) -> Path | None:
    """Find `samples/` beside the operator's module, or above it as far as its project's root."""
    source = _source_file(operator)
    if source is None:
        return None
    for folder in source.parents:
        if (folder / "samples").is_dir():
            return folder / "samples"
        is_inside_project = (folder / "__init__.py").exists() or folder.name == "src"
        if not is_inside_project:
            break
    return None


def default_stand_ins(samples: Path | None) -> StandInFile:
    """Load `stand_ins.py` from a samples folder. Neither has to exist."""
    if samples is None:
        return StandInFile()
    return load_stand_ins(samples / "stand_ins.py")


def load_stand_ins(path: Path) -> StandInFile:
    """Import a file of stand-ins. A file that does not exist defines nothing."""
    spec = importlib.util.spec_from_file_location("_kubewright_stand_ins", path)
    if spec is None or spec.loader is None or not path.is_file():
        return StandInFile()
    module = importlib.util.module_from_spec(spec)
    sys.modules[spec.name] = module
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        raise Error(f"cannot import {path}: {type(error).__name__}: {error}") from None
    by_provider = {}
    for value in vars(module).values():
        if isinstance(value, type) and issubclass(value, StandIn) and value is not StandIn:
            by_provider[value.provider] = value
    return StandInFile(list(by_provider.values()), list(vars(module).get("IGNORE", ())))


def _source_file(operator: Operator) -> Path | None:
    """Return the file that the operator was loaded from, or else that of its first reconciler."""
    if operator.source is not None or not operator.reconcilers:
        return operator.source
    module = inspect.getmodule(operator.reconcilers[0].function)
    return Path(module.__file__) if module and module.__file__ else None
