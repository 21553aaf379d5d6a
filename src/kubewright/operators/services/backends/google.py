"""What the backends on Google Cloud share."""

import json
from collections.abc import Iterator
from typing import Any

import google.auth
import httplib2
from google.auth.exceptions import GoogleAuthError, TransportError
from google.oauth2.service_account import Credentials
from google_auth_httplib2 import AuthorizedHttp
from googleapiclient import discovery
from googleapiclient.errors import HttpError

import kubewright as kw
from kubewright.operators.services.backends.blocking import TIMEOUT, Blocking, by_status
from kubewright.operators.services.backends.protocols import later
from kubewright.operators.services.class_kinds import Google

Json = dict[str, Any]

SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class GoogleApis(Blocking):
    def __init__(self, given: Google, secrets: dict[str, str]) -> None:
        super().__init__()
        self.given, self.project = given, given.project
        try:
            if key := secrets.get("key"):
                self._credentials = Credentials.from_service_account_info(
                    json.loads(key), scopes=SCOPES
                )
            else:
                self._credentials, _ = google.auth.default(SCOPES)
        except (ValueError, AttributeError, GoogleAuthError) as error:
            said = "the key is not a service account's, in JSON" if key else str(error)
            raise kw.Failed("Unauthorized", said) from None

    def client(self, service: str, path: str = "") -> Any:
        options = {"api_endpoint": f"{self.given.endpoint.replace('{service}', service)}/{path}"}
        return discovery.build(
            service, "v1", http=httplib2.Http(), client_options=options, cache_discovery=False
        )

    def send(self, request: Any, unless: int = 0) -> Json:
        """The answer; or for that one status, an empty one. Threads cannot share a connection."""
        http = AuthorizedHttp(self._credentials, httplib2.Http(timeout=TIMEOUT))
        try:
            return dict(
                request.execute(http, num_retries=2 if request.method == "GET" else 0) or {}
            )
        except HttpError as error:
            if error.status_code != unless:
                raise
            return {}
        finally:
            http.close()

    def listed(self, collection: Any, key: str = "items", **arguments: str) -> Iterator[Json]:
        request = collection.list(**arguments)
        while request:
            page = self.send(request)
            yield from page.get(key, [])
            request = collection.list_next(request, page)

    def verdict(self, error: Exception) -> Exception | None:
        if isinstance(error, HttpError):
            is_throttled = b"ateLimitExceeded" in error.content  # which can come as a 403
            return by_status(429 if is_throttled else error.status_code, error.reason)
        if isinstance(error, OSError | httplib2.HttpLib2Error | TransportError):
            return later("Unreachable", str(error))
        return kw.Failed("Unauthorized", str(error)) if isinstance(error, GoogleAuthError) else None
