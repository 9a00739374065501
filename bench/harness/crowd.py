"""The setup file of a platform with many customers. Its channels are disabled, so nothing connects anywhere."""

from typing import Any

import tomli_w

from bench.harness.processes import LOOPBACK

TEMPLATES = 20  # of each application
_IN_GROUP = 5


def crowd_text(applications: int, largest: str = "crowd") -> str:
    """A tenth of the applications belong to the tenant `largest`, and the others to tenants with three each.

    There is a channel for every twenty applications.
    """
    groups = [[f"crowd {g}-{n}" for n in range(_IN_GROUP)] for g in range(max(applications // 20 // _IN_GROUP, 1))]
    link = {"host": LOOPBACK, "port": 9, "password": "crowded", "src_id": "10690002", "status": "disabled"}
    tenants: dict[str, list[dict[str, Any]]] = {}
    notifications = []
    for n in range(applications):
        tenant, group = largest if n <= applications // 10 else f"客户{n // 3}", n % len(groups)
        signatures = [f"【商户{n}】", f"【商户{n}服务】"]
        tenants.setdefault(tenant, []).append(
            {
                "name": f"应用{n}",
                "class": "notice",
                "account": f"{300000 + n}",
                "password": "crowded",
                "price": "0.0450",
                "groups": [f"crowd {group}"],
                "signatures": [{"name": name, "filed_on": groups[group][n % 2 :]} for name in signatures],
                "templates": [
                    {"name": f"模板{t}", "content": f"{signatures[t % 2]}您的第{t}类订单${{order}}已发货，请留意查收。"}
                    for t in range(TEMPLATES)
                ],
                "http": {"key": f"crowd-key-{n}", "secret": "a-secret-for-the-crowd"},
            }
        )
        notifications.append(
            {
                "tenant": tenant,
                "application": f"应用{n}",
                "name": "shipped",
                "parameters": [{"name": "order"}],
                "contents": {"inapp": {"title": "订单已发货", "body": "单号${order}"}, "sms": {"template": "模板0"}},
            }
        )
    return tomli_w.dumps(
        {
            "channels": [{"name": name, "account": "700000", **link} for names in groups for name in names],
            "groups": [{"name": f"crowd {g}", "carrier": "mobile", "channels": each} for g, each in enumerate(groups)],
            "tenants": [{"name": name, "applications": owned} for name, owned in tenants.items()],
            "notifications": {"templates": notifications},
        }
    )
