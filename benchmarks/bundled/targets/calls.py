"""A metric that counts an operator's calls to the system that it manages."""

from prometheus_client import Counter

CALLS = Counter("benchmark_calls", "Calls to the managed system.", ["client"])


def count_calls(cls, method_name):
    """Have each call of a client's method counted."""
    method = getattr(cls, method_name)

    def counted(*arguments, **options):
        CALLS.labels(cls.__name__).inc()
        return method(*arguments, **options)

    setattr(cls, method_name, counted)
