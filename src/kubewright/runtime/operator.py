"""`Operator`: a name, and the functions that belong to it. It holds no running state."""

import inspect
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, TypeVar

from kubewright.model.errors import DefinitionError
from kubewright.model.names import DNS_LABEL
from kubewright.model.resource import Resource, api_of
from kubewright.model.schema import check
from kubewright.model.selector import Labels
from kubewright.runtime.declarations import Access
from kubewright.runtime.measures import Alert
from kubewright.runtime.reconciler import Handler, Read, Reconciler, checked_handler

R = TypeVar("R", bound=Resource)
Hub = TypeVar("Hub", bound=Resource)
Task = TypeVar("Task", bound=Callable[[], Awaitable[None]])
Operation = Literal["CREATE", "UPDATE", "DELETE"]
Defaulter = Callable[[R], Awaitable[None] | None]
Warnings = Sequence[str] | None
Validator = Callable[[R, R | None], Awaitable[Warnings] | Warnings]


@dataclass(frozen=True)
class Webhook:
    action: Literal["mutate", "validate"]
    kind: type[Resource]
    function: Callable[..., Any]
    operations: tuple[Operation, ...]
    labels: Labels | None

    @property
    def path(self) -> str:
        api = self.kind.__api__
        return f"/{self.action}-{api.group.replace('.', '-')}-{api.version}-{api.kind.lower()}"


@dataclass(frozen=True)
class Conversion:
    old: type[Resource]
    hub: type[Resource]
    up: Callable[[Any], Any]
    down: Callable[[Any], Any]


class Operator:
    """A set of reconcilers and webhooks that are deployed together.

    The name is stored in the cluster, in field managers, labels and finalizers: never change it.
    `kinds` adds CRDs that nothing here reconciles, such as a configuration kind. `alerts` join the
    runtime's own in the monitoring manifests. `shardable=False` refuses `--shards`, for an operator
    whose passes rely on seeing each other's writes at once.
    """

    def __init__(
        self,
        name: str,
        *,
        kinds: Sequence[type[Resource]] = (),
        alerts: Sequence[Alert] = (),
        shardable: bool = True,
    ) -> None:
        if not re.fullmatch(rf"(?=[a-z]){DNS_LABEL}", name) or len(name) > 40:
            raise DefinitionError(
                f"{name!r} cannot name an operator; use at most 40 lower-case letters, digits and "
                "dashes, starting with a letter"
            )
        self.name, self.alerts, self.shardable = name, tuple(alerts), shardable
        self.reconcilers: list[Reconciler[Any]] = []
        self.webhooks: list[Webhook] = []
        self.conversions: list[Conversion] = []
        self.tasks: list[Callable[[], Awaitable[None]]] = []
        self.source: Path | None = None
        """The file that it was loaded from, once the command line has found it."""
        self._kinds = list(kinds)

    def reconciler(
        self,
        kind: type[R],
        *,
        owns: Sequence[type[Resource]] = (),
        reads: Sequence[Read] = (),
        may: Sequence[Access] = (),
        every: timedelta | None = None,
        labels: Labels | None = None,
        when: Callable[[R], bool] | None = None,
        once: bool = False,
        concurrency: int = 16,
        timeout: timedelta | None = None,
    ) -> "Callable[[Handler[R]], Reconciler[R]]":
        """Make a function responsible for every object of `kind`.

        Args:
            owns: Kinds of the children that it applies, creates and deletes.
            reads: Kinds that it looks up.
            may: Further permissions.
            every: Also run this often, to see changes outside the cluster.
            labels: Only objects that match.
            when: Only objects that this is true of.
            once: The first success or `Failed` is final.
            concurrency: How many objects are worked on at once.
            timeout: For one pass; ten minutes by default.
        """
        api = api_of(kind)

        def register(function: "Handler[R]") -> Reconciler[R]:
            if any((r.api.group, r.api.kind) == (api.group, api.kind) for r in self.reconcilers):
                raise DefinitionError(f"{self.name} already has a reconciler for {api.kind}")
            reconciler = Reconciler(
                kind,
                function,
                owns=owns,
                reads=reads,
                may=may,
                every=every,
                labels=labels,
                when=when,
                once=once,
                concurrency=concurrency,
                timeout=timeout,
            )
            self.reconcilers.append(reconciler)
            return reconciler

        return register

    def background(self, function: Task) -> Task:
        """Run an async function beside the reconcilers, on the leader; again, if it fails."""
        if not inspect.iscoroutinefunction(checked_handler(function)):
            raise DefinitionError(f"{function.__name__} must be an async def")
        self.tasks.append(function)
        return function

    def defaulter(
        self, kind: type[R], *, labels: Labels | None = None
    ) -> Callable[[Defaulter[R]], Defaulter[R]]:
        """A function that edits each new or changed object before it is stored."""
        return self._webhook("mutate", kind, ("CREATE", "UPDATE"), labels, "obj")

    def validator(
        self,
        kind: type[R],
        *,
        on: Sequence[Operation] = ("CREATE", "UPDATE"),
        labels: Labels | None = None,
    ) -> Callable[[Validator[R]], Validator[R]]:
        """A function of an object and its previous state, that raises `kw.Denied` to refuse it.

        It may return warnings for the user. On DELETE, both arguments are the stored object.
        """
        if isinstance(on, str) or not on or not set(on) <= {"CREATE", "UPDATE", "DELETE"}:
            raise DefinitionError('on= takes a list of "CREATE", "UPDATE" and "DELETE"')
        return self._webhook("validate", kind, tuple(on), labels, "obj", "old")

    def conversion(
        self, old: type[R], hub: type[Hub], *, up: Callable[[R], Hub], down: Callable[[Hub], R]
    ) -> None:
        """Serve `old` as a further version of `hub`, which is the version that is stored."""
        a, b = api_of(old), api_of(hub)
        if (a.name, a.kind, a.namespaced) != (
            b.name,
            b.kind,
            b.namespaced,
        ) or a.version == b.version:
            raise DefinitionError(
                f"{old.__name__} and {hub.__name__} must be two versions of one kind: "
                "give both the same group=, kind=, plural= and scope="
            )
        for other in self.conversions:
            if other.hub.__api__.name == b.name and (other.hub is not hub or other.old is old):
                raise DefinitionError(f"each version of {b.kind} converts once, to one hub")
        self.conversions.append(Conversion(old, hub, up, down))

    def crds(self) -> list[list[type[Resource]]]:
        """The kinds that this operator defines: for each, its versions, the stored one first."""
        classes = [c.hub for c in self.conversions] + [c.old for c in self.conversions]
        classes += [r.kind for r in self.reconcilers] + [w.kind for w in self.webhooks]
        classes += self._kinds
        groups = {api_of(cls).group for cls in classes if not api_of(cls).external}
        for reconciler in self.reconcilers:  # kinds of another group are another operator's
            used = [*reconciler.owns, *(read.kind for read in reconciler.reads)]
            classes += [cls for cls in used if cls.__api__.group in groups]
        converted = {cls for c in self.conversions for cls in (c.old, c.hub)}
        found: dict[str, list[type[Resource]]] = {}
        for cls in dict.fromkeys(cls for cls in classes if not cls.__api__.external):
            try:
                check(cls)
            except NameError as error:
                raise DefinitionError(f"{cls.__name__} has an unknown type: {error}") from None
            versions = found.setdefault(cls.__api__.name, [])
            if versions and cls not in converted:
                raise DefinitionError(
                    f"{versions[0].__name__} and {cls.__name__} are both {cls.__api__.name}; "
                    "join them with operator.conversion(...)"
                )
            versions.append(cls)
        return [found[name] for name in sorted(found)]

    def _webhook(
        self,
        action: Literal["mutate", "validate"],
        kind: type[Resource],
        operations: tuple[Operation, ...],
        labels: Labels | None,
        *parameters: str,
    ) -> Callable[[Any], Any]:
        api_of(kind)

        def register(function: Any) -> Any:
            hook = Webhook(action, kind, checked_handler(function, *parameters), operations, labels)
            if any(other.path == hook.path for other in self.webhooks):
                raise DefinitionError(f"{kind.__name__} already has a function to {action} it")
            self.webhooks.append(hook)
            return function

        return register
