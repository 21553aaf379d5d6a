"""Users keep replay commands, so a case's ID must stay the same from release to release."""

from kubewright.testing.verifier.cases.case import Case
from kubewright.testing.verifier.harness.record import InjectionPoint, Step
from kubewright.testing.verifier.protocol import Fault

POINT = InjectionPoint(
    Step.CREATE, "Shop default/shop", "call cloud.create", "await api.create('a', \"b\")", nth=1
)


def case(check, description, fault=None, points=()):
    return Case(check, description, script=None, judge=None, fault=fault, points=points)


def test_a_case_with_a_fault_is_named_after_the_fault_and_its_point():
    assert case("crash", "anything", Fault.CRASH_AFTER, [POINT]).id == "crash:5c9c51"


def test_a_case_without_a_fault_is_named_after_its_description():
    assert case("stale-cache", "the operator's cache lagged").id == "stale-cache:b8c28a"


def test_a_case_with_many_faults_is_named_after_its_check():
    assert (
        case("crash", "anything", Fault.CRASH_AFTER, [POINT, POINT._replace(nth=2)]).id == "crash"
    )
