"""The placeholder that an unset list, map or nested model reads as.

Reading `pod.metadata.labels` must not make `labels: {}` appear on the wire, yet
`pod.metadata.labels["a"] = "b"` must work. So the read returns a placeholder: an empty, falsy value
that remembers which field it came from. The first change to it attaches it to that field, and from
then on it is an ordinary value.
"""

from collections.abc import Callable
from typing import Any

from msgspec import UNSET


class Placeholder:
    """An empty value that stands for an unset field, until it is changed."""

    __slots__ = ()
    # These have dunder names so that they cannot clash with the fields of a model.
    __unset_field__: tuple[Any, str] | None = None
    """The model and the name of the field that this was read from. It is None once attached."""

    def __attach__(self) -> Any:
        """Store this value in its field, and return whatever that field then holds."""
        if self.__unset_field__ is None:
            return self
        owner, name = self.__unset_field__
        if isinstance(owner, Placeholder):
            owner = owner.__attach__()
        current = stored_value(owner, name)
        if current is not UNSET and current is not None:  # The field was set since this was read.
            return current
        self.__dict__["__unset_field__"] = None
        setattr(owner, name, self)
        return self


def stored_value(model: Any, name: str) -> Any:
    """Return what a field really holds, which may be UNSET, and not the default it reads as."""
    # This reads the slot through its descriptor, and so bypasses the defaulting.
    return model.__members__[name].__get__(model)


def placeholder_to_unset(value: Any) -> Any:
    """Return UNSET for a placeholder, so that a field assigned from an unset one stays unset."""
    if isinstance(value, Placeholder) and value.__unset_field__ is not None:
        return UNSET
    return value


def attach_first(method: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a mutating method so that it attaches the placeholder, and then changes the field."""
    return lambda self, *args, **kwargs: method(self.__attach__(), *args, **kwargs)


class PlaceholderList(Placeholder, list[Any]):
    """The empty list that an unset list field reads as. It is copied and pickled as a list."""

    append = attach_first(list.append)
    extend = attach_first(list.extend)
    insert = attach_first(list.insert)
    __iadd__ = attach_first(list.__iadd__)
    __setitem__ = attach_first(list.__setitem__)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


class PlaceholderDict(Placeholder, dict[Any, Any]):
    """The empty dict that an unset map field reads as. It is copied and pickled as a dict."""

    update = attach_first(dict.update)
    setdefault = attach_first(dict.setdefault)
    __ior__ = attach_first(dict.__ior__)
    __setitem__ = attach_first(dict.__setitem__)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
