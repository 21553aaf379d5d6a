from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from kubewright.operators.cloudflare.rules import NOT_FOUND, Claim, Wish, admit, render
from support.cloudflared import matching_rule

NAMES = st.lists(st.sampled_from(["a", "b", "ab"]), max_size=3).map(
    lambda labels: ".".join([*labels, "example.com"])
)
HOSTS = NAMES | NAMES.map("*.".__add__)
PATHS = st.lists(st.sampled_from(["a", "ab", "a.b", "a+", "(a|b)", "é\\", "$"]), max_size=3).map(
    lambda steps: "".join(f"/{step}" for step in steps)
)
PLACES = st.tuples(HOSTS, PATHS, st.booleans()).filter(lambda place: place[1] or not place[2])


def claim(number, place, namespace="a", shared=False):
    born = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=number)
    wish = Wish(*place, f"http://{namespace}-{number}", {}, shared)
    return Claim(namespace, str(number), str(number), born, "Create", None, False, [], [wish])


def fit(wish, host, path):
    """How specifically a wish matches a request, worked out without any regex or order."""
    labels, wanted = host.split("."), wish.host.split(".")
    below = (
        wanted[0] == "*" and len(labels) >= len(wanted) and labels[1 - len(wanted) :] == wanted[1:]
    )
    steps, prefix = path.split("/"), wish.path.split("/")
    if (labels == wanted or below) and (steps if wish.exact else steps[: len(prefix)]) == prefix:
        return not below, len(wanted), len(prefix), wish.exact
    return None


@given(st.lists(PLACES, unique=True, max_size=12), st.data())
def test_each_request_reaches_the_most_specific_rule(places, data):
    claims = [claim(number, place) for number, place in enumerate(places)]
    rules = render(claims, "mark")
    assert rules == render(data.draw(st.permutations(claims)), "mark")
    near = [(host.replace("*", "x.a"), path) for host, path, _ in places]
    for host, path in [*near, *data.draw(st.lists(st.tuples(NAMES, PATHS), max_size=5))]:
        for asked in (path or "/", f"{path}/", f"{path}/more", f"{path or '/'}more", f"/x{path}"):
            fits = [
                (f, c.wishes[0].service) for c in claims if (f := fit(c.wishes[0], host, asked))
            ]
            assert (
                matching_rule(rules, host, asked)["service"] == max(fits, default=(0, NOT_FOUND))[1]
            )


@given(st.lists(st.tuples(PLACES, st.sampled_from("ab")), max_size=10))
def test_a_host_is_served_by_one_namespace_alone(wanted):
    claims = [claim(number, *pair) for number, pair in enumerate(wanted)]
    admit(claims, lambda claim, host: False)
    rules = render(claims, "mark")
    assert not claims or claims[0].wishes
    for held in (held for held in claims if held.wishes):
        host = held.wishes[0].host.replace("*", "x")
        for path in ("/", "/zzz", *(place[1] or "/" for place, _ in wanted)):
            served = matching_rule(rules, host, path)["service"]
            assert served == NOT_FOUND or served.startswith(f"http://{held.namespace}-")


def test_the_holder_keeps_a_host_and_sharing_takes_both_sides():
    def refused(*claims, holder=None):
        admit(claims, lambda claim, host: claim.name == holder)
        return [claim.name for claim in claims if claim.problems]

    wide, exact = ("*.example.com", "", False), ("a.example.com", "", False)
    assert refused(claim(1, exact), claim(2, exact, "b"), holder="2") == ["1"]
    assert refused(claim(1, wide), claim(2, exact, "b")) == ["2"]
    assert refused(claim(1, wide), claim(2, exact, "b", shared=True)) == ["2"]
    assert refused(claim(1, wide, shared=True), claim(2, exact, "b", shared=True)) == []
    assert refused(claim(1, exact, shared=True), claim(2, exact, "b", shared=True)) == ["2"]
