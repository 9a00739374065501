import pytest

from tests.portal.browser import close_browser
from tests.portal.site import open_site


@pytest.fixture(scope="session", autouse=True)
def _browser():
    yield
    close_browser()


@pytest.fixture
async def site(config):
    async with open_site(config) as site:
        yield site
