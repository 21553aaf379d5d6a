"""A way for a reconcile to be sure that it sees every write that came before its own.

A watch delivers the changes to a kind in the order in which they were stored. So once an informer
has received the parent's own latest write, it has also received all earlier writes to that kind,
whichever replica made them. Waiting for that costs no request, unlike a list from the server.
"""

import asyncio
import time

from kubewright.client.rest.endpoint import ALL_NAMESPACES
from kubewright.model.selector import EVERYTHING
from kubewright.runtime.reconcile import reads
from kubewright.runtime.reconcile.state import ReconcileState

WATCH_TIMEOUT = 2.0
"""The seconds to wait for a lagging watch, before the kind is listed instead."""
FIRST_POLL_INTERVAL = 0.002


async def wait_for_earlier_writes(state: ReconcileState) -> None:
    """Return once the cache of the parent's kind is no older than the parent, in all namespaces."""
    if state.services.is_passive:
        return
    cache = state.scope.cache
    informers = reads.informers_for(cache, EVERYTHING)
    informer = await reads.synced_informer(state, cache, informers, ALL_NAMESPACES)
    started = time.monotonic()
    interval = FIRST_POLL_INTERVAL
    while informer.has_yet_to_deliver(state.parent) and time.monotonic() - started < WATCH_TIMEOUT:
        await asyncio.sleep(interval)
        interval = min(2 * interval, WATCH_TIMEOUT / 10)
    if not informer.has_yet_to_deliver(state.parent):
        return
    # One list serves every reconcile that was already waiting when it began.
    async with cache.full_list_lock:
        if informer.has_yet_to_deliver(state.parent) and cache.full_list_started <= started:
            list_started = time.monotonic()
            await reads.fetch_all(state, cache, ALL_NAMESPACES, EVERYTHING)
            cache.full_list_started = list_started
