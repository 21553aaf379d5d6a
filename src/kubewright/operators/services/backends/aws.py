"""What the backends on boto3 share."""

from collections.abc import Callable
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import (
    ClientError,
    ConnectionError,
    CredentialRetrievalError,
    HTTPClientError,
    NoCredentialsError,
)

import kubewright as kw
from kubewright.operators.services.backends.blocking import TIMEOUT, Blocking, by_status
from kubewright.operators.services.backends.protocols import TAG, later

Json = dict[str, Any]


class Boto(Blocking):
    def __init__(self, region: str, endpoint: str | None, secrets: dict[str, str]) -> None:
        super().__init__()
        self.region, self.endpoint, self.ca = region, endpoint, secrets.get("ca", "")
        self._session = boto3.Session(secrets.get("access_key"), secrets.get("secret_key"))

    def client(self, service: str) -> Any:
        config = Config(
            connect_timeout=TIMEOUT / 3,
            read_timeout=TIMEOUT,
            retries={"mode": "standard"},
            s3={"addressing_style": "path" if self.endpoint else "auto"},
        )
        verify = self.file_of(self.ca) if self.ca else None
        client = self._session.client(
            service, self.region, endpoint_url=self.endpoint, config=config, verify=verify
        )
        self.resources.callback(client.close)
        return client

    def verdict(self, error: Exception) -> Exception | None:
        if isinstance(error, ClientError):
            code, status = code_of(error), error.response["ResponseMetadata"]["HTTPStatusCode"]
            status = 429 if code.startswith(("Throttl", "SlowDown", "RequestLimit")) else status
            status = 409 if code.startswith(("InvalidDBInstanceState", "DBInstanceAl")) else status
            return by_status(status, f"{code}: {error.response['Error'].get('Message')}")
        if isinstance(error, NoCredentialsError | CredentialRetrievalError):
            return kw.Failed("Unauthorized", str(error))
        is_lost = isinstance(error, ConnectionError | HTTPClientError)
        return later("Unreachable", str(error)) if is_lost else None


def code_of(error: ClientError) -> str:
    return str(error.response["Error"].get("Code"))


def unless(code: str, call: Callable[..., Json], **arguments: object) -> Json:
    """The answer; or for that one error, an empty one."""
    try:
        return call(**arguments)
    except ClientError as error:
        if code_of(error) != code:
            raise
        return {}


def mark_in(tags: list[Json]) -> str:
    return next((tag["Value"] for tag in tags if tag["Key"] == TAG), "")
