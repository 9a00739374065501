"""A running node with its portal, its users, and the samples that each area supplies."""

import contextlib
import importlib
import secrets
from dataclasses import dataclass, field
from pathlib import Path

import argon2
import httpx

from admin_ui.portal import operator_portal
from smsengine.access import sessions
from tests.support.stack import open_stack

PORTAL = operator_portal()
AREAS = [area.name for area in PORTAL.areas]
PASSWORD = "a-user's-password"
MARKUP = "<i data-x=\"'>x</i>"  # put it in samples' names and texts: the tests check that it stays text
_CHEAP_HASH = argon2.PasswordHasher(time_cost=1, memory_cost=8, parallelism=1).hash(PASSWORD)


@dataclass
class Sample:
    """One request that succeeds."""

    path: dict = field(default_factory=dict)
    body: dict | None = None  # JSON, or the form beside `files`
    query: dict = field(default_factory=dict)
    files: dict | None = None  # {"file": ("name.csv", b"...")}
    client: httpx.AsyncClient | None = None  # if not the admin's


def samples_of(area):
    assert Path(__file__).with_name("samples").joinpath(f"{area}.py").exists(), f"add tests/portal/samples/{area}.py"
    return importlib.import_module(f"tests.portal.samples.{area}")


class Site:
    def __init__(self, stack, exits):
        self.stack, self.database, self._exits = stack, stack.database, exits
        self.address = f"http://{stack.config.web.listen}"
        self.secrets = ["$argon2", PASSWORD, "customer-password", "carrier-password"]  # no response may hold these
        self.admin = None  # a logged-in client

    async def client(self, **options):
        options = {"base_url": self.address, "verify": False, "trust_env": False, "timeout": 30} | options
        return await self._exits.enter_async_context(httpx.AsyncClient(**options))

    async def add_user(self, name, role="platform_admin"):
        """With PASSWORD, and if need be the first tenant. Returns the id."""
        return await self.database.fetchval(
            """INSERT INTO users (name, role, status, password_hash, tenant_id)
               VALUES ($1, $2, 'active', $3, (SELECT min(id) FROM tenants WHERE $2 LIKE 'tenant%')) RETURNING id""",
            *(name, role, _CHEAP_HASH),
        )

    async def logged_in(self, name, role="platform_admin"):
        """A new user's client, with the cookie and the CSRF token of a session."""
        user_id = await self.add_user(name, role)
        async with self.database.transaction() as db:
            _, secret, csrf = await sessions.start(db, user_id, "browser", "127.0.0.1", 3600)
        client = await self.client(headers={"X-CSRF-Token": csrf})
        client.cookies.set("sms_admin", secret, "127.0.0.1")
        return client

    async def credentials(self, login, password=PASSWORD):
        """A login's body, with a solved captcha."""
        captcha_id = secrets.token_hex()
        await self.database.execute("INSERT INTO captchas VALUES ($1, 'AC34', now() + '1 min')", captcha_id)
        return {"login": login, "password": password, "captcha_id": captcha_id, "captcha": "ac34"}

    async def send(self, route, sample, client=None, headers=None):
        """Just that one request."""
        body = {"data": sample.body, "files": sample.files} if sample.files else {"json": sample.body}
        url = PORTAL.url(route.name, route.kind, **sample.path)
        client = client or sample.client or self.admin
        return await client.request(route.method, url, params=sample.query, headers=headers, **body)

    async def act(self, name, body=None, *, files=None, client=None, key=None, **path):
        """An action by its name, after its preflight if it has one."""
        route, sample, headers = PORTAL.find(name, "action"), Sample(path, body, files=files, client=client), {}
        if route.guarded:
            verdict = await self.send(PORTAL.find(name, "preflight"), sample)
            if verdict.is_error:
                return verdict
            headers = {"If-Match": verdict.json()["version"], "Idempotency-Key": key or secrets.token_hex()}
        return await self.send(route, sample, headers=headers)

    async def read(self, name, **values):
        """A page's JSON twin."""
        response = await self.admin.get(PORTAL.url(name, "json", **values))
        assert response.status_code == 200, response.text
        return response.json()

    async def samples(self, area):
        """Each of the area's routes with its sample: all that read, then the actions in the samples' order."""
        given = await samples_of(area).samples(self)
        routes = [route for route in PORTAL.routes if route.area == area]
        assert {route.name for route in routes} == set(given), "each route needs a sample, and each sample a route"
        routes.sort(key=lambda route: (route.kind == "action", list(given).index(route.name)))
        return [(route, given[route.name]) for route in routes]


@contextlib.asynccontextmanager
async def open_site(config, **stack_options):
    async with open_stack(config, **stack_options) as stack, contextlib.AsyncExitStack() as exits:
        site = Site(stack, exits)
        site.admin = await site.logged_in("admin")
        yield site
