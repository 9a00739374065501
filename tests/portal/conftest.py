import pytest

from tests.portal.site import open_site


@pytest.fixture
async def site(config):
    async with open_site(config) as site:
        yield site
