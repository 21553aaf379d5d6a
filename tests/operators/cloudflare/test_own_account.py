"""Opt-in: against a real account. It makes a tunnel and one record, and removes both."""

import os

import pytest

from kubewright.operators.cloudflare import operator
from kubewright.operators.cloudflare.client.api import URL, connect
from kubewright.operators.cloudflare.client.records import records_in, zones_of
from kubewright.testing import running
from support.bundled.site import rule
from support.world import secret

VARIABLES = [f"KUBEWRIGHT_CLOUDFLARE_{name}" for name in ("TOKEN", "ACCOUNT", "ZONE")]


@pytest.mark.skipif(not all(map(os.getenv, VARIABLES)), reason=f"set {', '.join(VARIABLES)}")
async def test_a_binding_is_published_and_withdrawn_in_a_real_account(site, world):
    token, account, zone = map(os.getenv, VARIABLES)
    host, url = f"kubewright-{world.namespace}.{zone}", os.getenv("CLOUDFLARE_BASE_URL", URL)
    await world.client.apply(secret("api", token=token), force=True)
    async with running(operator, world.cluster, stand_ins=[]), connect(token, url) as api:
        id = (await zones_of(api, account))[zone]
        tunnel = await site.tunnel(
            accountId=account, allow=[{"domains": [host], "namespaces": ["*"]}]
        )
        try:
            await world.reaches(await site.bind("a", rule(host, "/a")))
            [record] = await records_in(api, id, **{"name.exact": host})
            assert record["content"] == f"{(await world.status(tunnel))['id']}.cfargotunnel.com"
        finally:
            await world.client.delete(tunnel)
            await world.gone(tunnel)
        assert await records_in(api, id, **{"name.exact": host}) == []
