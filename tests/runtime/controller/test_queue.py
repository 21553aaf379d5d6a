import asyncio

import pytest

from kubewright.runtime.controller import workqueue
from kubewright.runtime.controller.workqueue import WorkQueue
from kubewright.testing import eventually


@pytest.fixture
def queue():
    queue = WorkQueue(lambda: None, workers=4, retry=0.005, retry_max=1000)
    yield queue
    queue.close()


def drain(queue):
    return [queue.take() for _ in range(len(queue))]


async def test_fresh_changes_overtake_the_backlog_and_repeats_fold(queue):
    for key in "abc":
        queue.add(key, low_priority=True)
    for key in "dcd":
        queue.add(key)
    assert drain(queue) == ["d", "c", "a", "b"]


async def test_keys_that_always_change_leave_the_backlog_one_turn_in_five(queue):
    for key in "abc":
        queue.add(key, low_priority=True)
    taken = ""
    for _ in range(15):
        queue.add("x")
        queue.done(key := queue.take(), failed=False)
        taken += key
    assert taken == "xxxxaxxxxbxxxxc"


async def test_a_key_in_hand_waits_until_it_is_done(queue):
    queue.add("a")
    queue.take()
    queue.add("a")
    assert len(queue) == 0
    queue.done("a", failed=False)
    assert drain(queue) == ["a"]


async def test_backoff_doubles_to_its_limit_and_success_resets_it(queue, monkeypatch):
    delays, loop = [], asyncio.get_running_loop()
    with monkeypatch.context() as patch:
        patch.setattr(
            loop, "call_later", lambda delay, *_: delays.append(delay) or loop.call_soon(int)
        )
        for failed in [True] * 2000 + [False, True]:
            queue.add("a")
            queue.done(queue.take(), failed=failed)
    assert delays[:3] == [0.005, 0.01, 0.02]
    assert delays[-2:] == [1000, 0.005]


async def come_back(queue, keys, **ending):
    """Have each key reconciled, and wait until its delay has brought it back."""
    for key in keys:
        queue.add(key)
    for key in drain(queue):
        queue.done(key, after=0, **ending)
    await eventually(lambda: len(queue) == len(keys))


def take_all_allowed(queue):
    taken = []
    while queue.has_next():
        taken.append(queue.take())
    return taken


@pytest.mark.parametrize("failed", [True, False])
async def test_slow_keys_that_do_not_succeed_get_half_the_workers(queue, monkeypatch, failed):
    monkeypatch.setattr(workqueue, "SLOW_SECONDS", 0)
    await come_back(queue, "abcde", failed=failed, is_blocked=True)
    queue.add("resync", low_priority=True)
    first, second, other = take_all_allowed(queue)
    assert other == "resync"
    queue.done(first, failed=False)
    [third] = take_all_allowed(queue)
    edited = min(set("abcde") - {first, second, third})
    queue.add(edited)
    assert take_all_allowed(queue) == [edited]


async def test_slow_keys_that_succeed_and_quick_ones_that_wait_get_all_workers(queue, monkeypatch):
    await come_back(queue, "abc", failed=False, is_blocked=True)
    assert len(take_all_allowed(queue)) == 3
    monkeypatch.setattr(workqueue, "SLOW_SECONDS", 0)
    await come_back(queue, "def", failed=False)
    assert len(take_all_allowed(queue)) == 3
    await come_back(queue, "ghi", failed=True)  # These met a conflict.
    assert len(take_all_allowed(queue)) == 3
