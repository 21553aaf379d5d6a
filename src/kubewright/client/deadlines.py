"""The timeouts and intervals. Nothing in the client or the runtime waits without a limit."""

from dataclasses import dataclass

from kubewright.model.errors import Error


@dataclass(frozen=True, kw_only=True)
class Deadlines:
    """The timeouts and intervals of the client and the runtime, all in seconds."""

    connect: float = 10
    """The time allowed for opening a connection."""
    request: float = 30
    """The time allowed for one attempt at a request, from sending it to the end of the reply."""
    idle_connection: float = 15
    """An unused connection is closed after this long, before a load balancer can forget it."""
    watch_silence: float = 75
    """A watch that is silent for this long is reopened. The server sends a bookmark each minute."""
    watch_backoff: float = 0.8
    """The first pause after a failed watch. It doubles up to `watch_backoff_max`, plus jitter."""
    watch_backoff_max: float = 30
    """The longest pause after a failed watch."""
    credential_reload: float = 60
    """The interval at which token and certificate files are read again."""
    credential_plugin: float = 120
    """The time allowed for a credential plugin to answer."""
    reconcile: float = 600
    """The time allowed for one reconcile."""
    retry: float = 0.005
    """The first pause after a failed reconcile. It doubles up to `retry_max`."""
    retry_max: float = 1000
    """The longest pause after a failed reconcile."""
    shutdown: float = 25
    """The time allowed for running reconciles to end. Keep it below the pod's grace period."""
    blocked_loop: float = 1
    """Code that holds the event loop for longer has its stack logged."""
    lease: float = 15
    """A standby takes over when the leader has not renewed its Lease for this long."""
    lease_renew: float = 10
    """A leader that could not renew for this long stops."""
    lease_retry: float = 2
    """The interval between attempts to take or renew the Lease."""
    certificate_poll: float = 10
    """The interval at which the webhook server looks for a new certificate."""

    def __post_init__(self) -> None:
        if not self.lease > self.lease_renew > self.lease_retry:
            raise Error("two leaders could overlap unless lease > lease_renew > lease_retry")
