"""Every page of the route table in Chromium, in both languages, on a desk and on a phone."""

import pytest

from tests.portal.browser import browse, screenshot, serious_faults
from tests.portal.site import PORTAL

AREAS = sorted({route.area for route in PORTAL.routes if route.kind == "page"})
AXE_AT = {("zh", 1280), ("en", 360)}  # it is the slow step, and these cover each language and each layout


@pytest.mark.parametrize("area", AREAS)
async def test_every_page_is_sound_in_a_browser(site, area):
    pages = [(route, sample) for route, sample in await site.samples(area) if route.kind == "page"]
    faults = []

    def look(page, name, language, width):
        page.set_viewport_size({"width": width, "height": 800})
        screenshot(page, f"{name}-{language}-{width}")
        where = f"{name} in {language} at {width}"
        if page.evaluate("document.documentElement.scrollWidth > innerWidth"):
            faults.append(f"{where}: scrolls sideways")
        if (language, width) in AXE_AT:
            faults.extend(f"{where}: {fault}" for fault in serious_faults(page))

    def script(page):
        for route, sample in pages:
            page.context.clear_cookies()
            if session := (sample.client or site.admin).cookies.get("sms_admin"):
                page.context.add_cookies([{"name": "sms_admin", "value": session, "url": site.address}])
            for language in "zh", "en":
                page.context.add_cookies([{"name": "language", "value": language, "url": site.address}])
                assert page.goto(PORTAL.url(route.name, "page", **sample.path, **sample.query)).status == 200, (
                    route.name
                )
                assert page.locator("i[data-x]").count() == 0, f"{route.name} ran a name as markup"
                for width in 1280, 360:
                    look(page, route.name, language, width)

    await browse(site, script)
    assert faults == []
