import pytest

from support.bundled.site import site_in


@pytest.fixture
async def site(world):
    async for site in site_in(world):
        yield site
