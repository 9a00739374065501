from tests.portal.samples import auth


async def samples(site):
    return await auth.samples(site, "tenant_user")
