"""OpenTelemetry spans for reconciles and requests. Nothing imports this unless tracing is on."""

import contextlib
from collections.abc import Callable, Iterator

from kubewright.model.errors import Error
from kubewright.runtime.base.result import Result
from kubewright.runtime.reconcile.state import ReconcileState


class Tracer:
    """Exports spans over OTLP, as the standard `OTEL_*` variables direct."""

    def __init__(self, operator: str) -> None:
        try:
            from opentelemetry import trace
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.resources import OTELResourceDetector, Resource
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor
        except ImportError:
            raise Error("--trace needs the `otel` extra; install kubewright[otel]") from None
        service = Resource.create({"service.name": operator}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=service)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        trace.set_tracer_provider(self._provider)  # An author's own spans then nest in ours.
        self._trace = trace
        self._tracer = self._provider.get_tracer("kubewright")

    def close(self) -> None:
        self._provider.force_flush(timeout_millis=2000)

    @contextlib.contextmanager
    def span(self, state: ReconcileState) -> Iterator[Callable[[Result], None]]:
        attributes = {
            "k8s.namespace.name": state.key.namespace,
            "kubewright.name": state.key.name,
            "kubewright.uid": state.uid,
        }
        # Exceptions are not recorded, since their text could hold a Secret's value.
        with self._tracer.start_as_current_span(
            f"reconcile {state.spec.api.kind}",
            attributes=attributes,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:

            def finish(result: Result) -> None:
                span.set_attribute("kubewright.outcome", result.state)
                if result.state in ("error", "failed"):
                    span.set_status(self._trace.StatusCode.ERROR, result.reason)

            yield finish

    def request(self, method: str, path: str) -> Callable[[int], None]:
        """Start a request's span. The result ends it, given the HTTP status, or 0 for no reply."""
        attributes = {"http.request.method": method, "url.path": path}
        span = self._tracer.start_span(
            method, kind=self._trace.SpanKind.CLIENT, attributes=attributes
        )

        def finish(status: int) -> None:
            if status:
                span.set_attribute("http.response.status_code", status)
            if not 0 < status < 400:
                span.set_status(self._trace.StatusCode.ERROR)
            span.end()

        return finish
