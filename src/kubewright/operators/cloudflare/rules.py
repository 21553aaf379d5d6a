"""From the bindings' wishes to a tunnel's rules: who holds which host, and in what order."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import kubewright as kw
from kubewright.operators.cloudflare.api import Json
from kubewright.operators.cloudflare.hosts import wildcards_over

CLOSED, NOT_FOUND = "http_status:503", "http_status:404"
_OWNER_PATH = "^/kubewright-owner/"


@dataclass
class Claim:
    """One binding, as plain values."""

    namespace: str
    name: str
    mark: str
    """A hash of its namespace, a dash, and one of its name."""
    born: datetime
    dns: str
    access: Json | None
    leaving: bool
    held: list[str] = field(compare=False)
    """The hosts that it had at the last count."""
    wishes: "list[Wish]" = field(default_factory=list)
    problems: list[tuple[str, str, bool]] = field(default_factory=list)
    """The reason and the message of each, and whether it can pass by itself."""

    def refuse(self, verdict: kw.Wait | kw.Failed) -> None:
        self.problems.append((verdict.reason, verdict.message, isinstance(verdict, kw.Wait)))

    def close(self, wish: "Wish", verdict: kw.Wait | kw.Failed) -> None:
        wish.service = CLOSED
        self.refuse(verdict)

    @property
    def hosts(self) -> list[str]:
        return sorted({wish.host for wish in self.wishes})


@dataclass
class Wish:
    host: str
    path: str
    """A prefix has no final slash, so the whole host is the empty one."""
    exact: bool
    service: str
    """`CLOSED` for a broken rule, whose requests must not fall through to a laxer one."""
    origin: Json
    shared: bool = False

    @property
    def place(self) -> str:
        """As Access names it, which knows no exact paths."""
        return self.host + self.path.rstrip("/")


def admit(claims: Iterable[Claim], is_established: Callable[[Claim, str], bool]) -> None:
    """Take away the wishes that clash. Whoever has a host keeps it, or else the oldest gets it."""

    def precedence(pair: tuple[Claim, Wish]) -> tuple[object, ...]:
        claim, wish = pair
        return not is_established(claim, wish.host), claim.born, claim.namespace, claim.name

    pairs = sorted(((claim, wish) for claim in claims for wish in claim.wishes), key=precedence)
    holders: dict[str, dict[str, bool]] = {}
    taken: set[tuple[str, str, bool]] = set()
    guards: dict[str, Claim] = {}
    for claim, wish in pairs:
        above = [] if is_established(claim, wish.host) else wildcards_over(wish.host)
        held = next((host for host in (wish.host, *above) if host in holders), wish.host)
        others = holders.get(held, {})
        sharing = wish.shared and all(others.values())
        if others and claim.namespace not in others and not sharing:
            problem = f"{held} belongs to another namespace"
        elif (wish.host, wish.path, wish.exact) in taken:
            problem = f"another rule already serves {wish.place}"
        else:
            holders.setdefault(wish.host, {})[claim.namespace] = wish.shared
            taken.add((wish.host, wish.path, wish.exact))
            if claim.access is not None and guards.setdefault(wish.place, claim) is not claim:
                claim.close(wish, kw.Failed("Conflict", f"another binding guards {wish.place}"))
            continue
        claim.wishes = [other for other in claim.wishes if other is not wish]
        claim.refuse(kw.Failed("Conflict", problem))


def render(claims: Sequence[Claim], mark: str) -> list[Json]:
    """The first rule that matches a request serves it, so the most specific come first."""
    wishes = [wish for claim in claims for wish in claim.wishes]
    spaces: dict[str, set[str]] = {}
    for claim in claims:
        for host in claim.hosts:
            spaces.setdefault(host, set()).add(claim.namespace)
    whole = {wish.host for wish in wishes if not wish.path}
    for host in spaces.keys() - whole:  # its other paths are not for another namespace's wildcard
        if any(spaces.get(wildcard, set()) - spaces[host] for wildcard in wildcards_over(host)):
            wishes.append(Wish(host, "", False, NOT_FOUND, {}))
    rules = [_rule(wish) for wish in sorted(wishes, key=_specificity)]
    return [*rules, owner_rule(mark), {"service": NOT_FOUND}]


def owner_rule(mark: str) -> Json:
    """A configuration has no comment, so its owner is named by a rule that changes nothing."""
    return {"path": f"{_OWNER_PATH}{mark}$", "service": NOT_FOUND}


def owner_in(rules: Sequence[Json]) -> str | None:
    paths = (rule.get("path", "") for rule in rules if "hostname" not in rule)
    return next((p[len(_OWNER_PATH) : -1] for p in paths if p.startswith(_OWNER_PATH)), None)


def check_in(rules: Sequence[Json], wish: Wish) -> Json | None:
    """The Access check of the rule for this wish's host and path, if it has one."""
    place = _rule(wish).get("path"), wish.host
    rule = next((rule for rule in rules if (rule.get("path"), rule.get("hostname")) == place), {})
    check: Json | None = rule.get("originRequest", {}).get("access")
    return check if check and check.get("required") else None


def normalised(config: Json | None) -> Json:
    """Without the keys and the empty values that Cloudflare adds."""

    def filled(data: Json, *keys: str) -> Json:
        return {key: data[key] for key in keys if data.get(key)}

    listed = (config or {}).get("ingress") or ()
    rules = [filled(rule, "hostname", "path", "service", "originRequest") for rule in listed]
    return {"ingress": rules} | filled(config or {}, "originRequest")


def _specificity(wish: Wish) -> tuple[object, ...]:
    wild = wish.host.startswith("*.")
    depth = -wish.host.count(".") if wild else 0
    return wild, depth, wish.host, -len(wish.path), not wish.exact, wish.path


def _rule(wish: Wish) -> Json:
    literal = re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", wish.path)  # as Go's QuoteMeta does
    path = {"path": f"^{literal}$" if wish.exact else f"^{literal}(/|$)"} if wish.path else {}
    origin = {"originRequest": wish.origin} if wish.origin and wish.service != CLOSED else {}
    return {"hostname": wish.host, **path, "service": wish.service, **origin}
