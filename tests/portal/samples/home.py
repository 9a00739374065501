from tests.portal.site import Sample


async def samples(site):
    return {"home.index": Sample()}
