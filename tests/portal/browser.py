"""Real Chromium. Playwright's calls block, so a script runs in a thread while the node keeps this one."""

import os
from pathlib import Path

import trio
from playwright.sync_api import sync_playwright

from tests.support.machine import needs

_QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


async def browse(site, script, *, locale="en-US", logged_in=True, refusals=False):
    """Run `script(page)`. Any console error fails the test, except with `refusals` those for a 4xx answer."""
    chromium, errors = needs("chromium"), []

    def note(message):
        if message.type == "error" and not (refusals and "responded with a status of 4" in message.text):
            errors.append(f"{message.location['url']}: {message.text}")

    def run():
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=chromium, args=_QUIET)
            context = browser.new_context(base_url=site.address, locale=locale, viewport={"width": 1280, "height": 800})
            context.set_default_timeout(15_000)
            context.on("console", note)
            context.on("weberror", lambda error: errors.append(str(error.error)))
            if logged_in:
                context.add_cookies(
                    [{"name": "sms_admin", "value": site.admin.cookies["sms_admin"], "url": site.address}]
                )
            script(context.new_page())

    await trio.to_thread.run_sync(run)
    assert errors == []


def from_browser(function, *args):
    """Call an async function, such as a query, from inside a script."""
    return trio.from_thread.run(function, *args)


def screenshot(page, name):
    """Only if PORTAL_SCREENSHOTS names a folder."""
    if folder := os.environ.get("PORTAL_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{name}.png"), full_page=True)
