"""The errors of a request. There is one class for each case that callers treat differently."""

from typing import Any

import msgspec

from kubewright.model.errors import Error


class ConfigError(Error):
    """The kubeconfig or a credential is missing or unusable."""


class Unreachable(Error):
    """No answer came. A write may or may not have been carried out."""


class Untrusted(Unreachable):
    """The server's certificate was not accepted."""


class ApiError(Error):
    """The API server refused a request."""

    def __init__(self, message: str, code: int, reason: str = "", fields: tuple[str, ...] = ()):
        super().__init__(message)
        self.code = code
        """The HTTP status."""
        self.reason = reason
        """The server's one word for the cause."""
        self.fields = fields
        """The paths of the fields at fault, where the server names them."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.code, self.reason, self.fields)


class Unauthorized(ApiError):
    """The credentials were not accepted."""


class Forbidden(ApiError):
    """RBAC, a quota or an admission rule does not allow the request."""


class NotFound(ApiError):
    """The object does not exist."""


class NotServed(ApiError):
    """The server does not have this kind at all. That says nothing about any object."""


class AlreadyExists(ApiError):
    """An object of this name already exists."""


class Conflict(ApiError):
    """The object changed or was replaced meanwhile, or another manager owns a field."""


class Expired(ApiError):
    """The server no longer has the history that a watch or a paged list needs."""


class Invalid(ApiError):
    """The object does not pass validation."""


class TooManyRequests(ApiError):
    """The server is throttling, or a disruption budget holds back an eviction."""


_BY_CODE = {
    400: Invalid,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    410: Expired,
    413: Invalid,
    422: Invalid,
    429: TooManyRequests,
}


def api_error(code: int, body: bytes) -> ApiError:
    """Return the error for a reply. Its body is a Status, or from a proxy any text at all."""
    try:
        status = msgspec.json.decode(body, type=_Status)
    except msgspec.DecodeError:
        status = _Status()
    code = code or status.code
    details = status.details or {}
    text = " ".join(body[:300].decode(errors="replace").split())
    message = status.message or f"the server answered HTTP {code} {text}".strip()
    cls = _BY_CODE.get(code, ApiError)
    if status.reason == "AlreadyExists":
        cls = AlreadyExists
    elif code == 404 and not details.get("name"):
        cls = NotServed
    elif code == 500 and message.startswith("failed to create typed patch object"):
        cls = Invalid  # This is how server-side apply reports an unknown or mistyped field
    elif code == 401:
        message = "the API server did not accept the credentials; log in again, or check --context"
    elif code == 403 and " cannot " in message and 'User "' in message:
        message += "; grant it with a Role (`kubewright manifests` prints an operator's)"
    fields = tuple(cause["field"] for cause in details.get("causes") or () if cause.get("field"))
    return cls(message, code, status.reason, fields)


class _Status(msgspec.Struct):
    """The Status object in which the API server describes an error."""

    code: int = 0
    reason: str = ""
    message: str = ""
    details: dict[str, Any] | None = None
