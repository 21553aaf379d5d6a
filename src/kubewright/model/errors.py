"""The base classes of the errors that kubewright raises."""


class Error(Exception):
    """The base class of kubewright's errors. The message gives the cause, and any known fix."""


class DefinitionError(Error, TypeError):
    """Raised when a type or a declaration cannot work, whatever the cluster holds."""


class DecodeError(Error, ValueError):
    """Raised when data does not fit the type that it is read as."""
