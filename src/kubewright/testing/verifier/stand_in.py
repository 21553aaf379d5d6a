"""An outside system as a plain object, whose state outlives the operator's crashes."""

from collections.abc import AsyncIterator
from typing import Any, ClassVar

from kubewright.model.errors import DefinitionError
from kubewright.runtime.providers import Provider


class StandIn:
    """`class FakeCloud(StandIn, provider=cloud):` takes the place of that provider in `verify`.

    Each run makes a new one, with no arguments. Its attributes are pickled from one of the
    operator's processes to the next. With `retains=True`, it may hold things after a deletion.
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
