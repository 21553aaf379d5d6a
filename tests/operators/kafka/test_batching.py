import asyncio
from concurrent.futures import Future

import pytest

from kubewright.operators.kafka.client.batching import Batch


def answering(requests):
    def send(items):
        requests.append(sorted(items))
        for item in items:
            future = Future()
            future.set_exception(KeyError()) if item == "bad" else future.set_result(item.upper())
            yield future

    return Batch(send)


async def test_questions_share_an_answer_but_two_changes_to_one_name_never_share_a_request():
    batch = answering(requests := [])
    assert await asyncio.gather(batch("a"), batch("b"), batch("a")) == ["A", "B", "A"]
    assert await asyncio.gather(batch("a", "x"), batch("b", "y"), batch("a", "z")) == [
        "X",
        "Y",
        "Z",
    ]
    assert requests == [["a", "b"], ["x", "y"], ["z"]]


async def test_one_failure_or_cancellation_harms_no_other_call():
    batch = answering([])
    cancelled, bad, good = (asyncio.create_task(batch(key)) for key in ("c", "bad", "a"))
    await asyncio.sleep(0)
    cancelled.cancel()
    assert await good == "A"
    with pytest.raises(KeyError):
        await bad
