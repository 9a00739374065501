"""What holds for every route. These walk the route table itself, so a new route cannot escape them."""

import re

import pytest

from smsengine.access.roles import PERMISSIONS
from tests.portal.site import AREAS, MARKUP, PORTAL

PUBLIC = {"auth.login_page", "auth.captcha", "auth.log_in"}


def test_only_the_login_is_public():
    assert {route.name for route in PORTAL.routes if route.permission is None} == PUBLIC


def test_no_two_routes_share_an_address_or_a_name():
    addresses = [(route.method, re.sub("<.*?>", "*", PORTAL.rule(route))) for route in PORTAL.routes]
    names = [(route.name, route.kind) for route in PORTAL.routes]
    assert [each for each in addresses + names if (addresses + names).count(each) > 1] == []


def test_changing_users_settings_or_money_needs_a_recent_password():
    sensitive = [r for r in PORTAL.routes if r.kind == "action" and r.permission in ("users", "configure", "money")]
    assert [route.name for route in sensitive if not route.recent_password] == []


@pytest.mark.parametrize("area", AREAS)
async def test_every_route_refuses_whom_it_should_and_audits_what_it_changes(site, area):
    anonymous = await site.client()
    reviewer, customer = (
        await site.logged_in("a reviewer", "reviewer"),
        await site.logged_in("a customer", "tenant_admin"),
    )
    for route, sample in await site.samples(area):
        where = f"{route.name} ({route.kind})"
        if route.permission:
            for stranger in anonymous, customer:
                refusal = await site.send(route, sample, stranger)
                assert refusal.status_code == (303 if route.is_html else 401), where
            if route.permission not in PERMISSIONS["reviewer"]:
                assert (await site.send(route, sample, reviewer)).status_code == 403, where
            if route.method != "GET":
                for token in "", reviewer.headers["X-CSRF-Token"]:
                    refusal = await site.send(route, sample, headers={"X-CSRF-Token": token})
                    assert refusal.json().get("code") == "CSRF_TOKEN_INVALID", where

        last_row = await site.database.fetchval("SELECT coalesce(max(id), 0) FROM audit_log")
        if route.kind == "action":
            response = await site.act(route.name, sample.body, files=sample.files, client=sample.client, **sample.path)
        else:
            response = await site.send(route, sample, headers={"X-Portal-Form": "1"})
        assert response.status_code == route.status, f"{where}: {response.text[:500]}"
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        assert route.shows_secret or [each for each in site.secrets if each in response.text] == [], where
        assert "$argon2" not in response.text, where
        if route.is_html or route.kind == "preflight":
            assert MARKUP[:9] not in (response.text if route.is_html else response.json()["html"]), where
        if route.kind in ("action", "export"):
            logged = await site.stack.column("SELECT request FROM audit_log WHERE id > $1", last_row)
            assert logged, where
            assert {(each["method"], each["status"], each["ip"]) for each in logged} == {
                (route.method, route.status, "127.0.0.1")
            }
    everything = await site.database.fetchval("SELECT string_agg(audit_log::text, '') FROM audit_log")
    assert [each for each in site.secrets if each in everything] == []


async def test_the_openapi_document_has_every_json_route_and_no_loose_reference(site):
    response = await site.admin.get("/api/admin/openapi.json")
    document = response.json()
    assert sum(map(len, document["paths"].values())) == sum(not route.is_html for route in PORTAL.routes)
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', response.text)) <= set(document["components"]["schemas"])
