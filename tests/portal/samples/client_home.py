from tests.portal.site import Sample


async def samples(site):
    return {"client_home.index": Sample()}
