"""More channels and customers, to append to the setup file of bench/harness/engine.py."""

from bench.harness.engine import OPENING_BALANCE, PRICE
from bench.harness.load import ACCOUNT, PASSWORD, SENDER, SIGNATURE, TEMPLATE
from bench.harness.peers import MOST_MESSAGES
from bench.harness.processes import LOOPBACK


def channel_text(name: str, port: int, rate: int, connections: int, window: int) -> str:
    """A channel alone in a group of its name. It redials and resends early, so that no run waits for that."""
    return f"""
[[channels]]
name = "{name}"
host = "{LOOPBACK}"
port = {port}
account = "{ACCOUNT}"
password = "{PASSWORD}"
src_id = "{SENDER}"
connections = {connections}
window = {window}
rate = {rate}
reconnect_seconds = [1]
doubt_seconds = 2

[[groups]]
name = "{name}"
carrier = "mobile"
channels = ["{name}"]
"""


def account_of(customer: int) -> str:
    return str(800_000 + customer)


def first_number_of(customer: int) -> int:
    """Under 137, which is neither blocked nor used by the load driver. There is room for ten customers."""
    return 137 * 10**8 + customer * MOST_MESSAGES


def customer_text(customer: int, channel: str, queue: str = "normal") -> str:
    """A tenant, named as its account, with one application."""
    return f"""
[[tenants]]
name = "{account_of(customer)}"
opening_balance = "{OPENING_BALANCE}"

[[tenants.applications]]
name = "notices"
class = "notice"
queue = "{queue}"
account = "{account_of(customer)}"
password = "{PASSWORD}"
price = "{PRICE}"
daily_limit = 100000000
groups = ["{channel}"]
signatures = [{{ name = "{SIGNATURE}", filed_on = ["{channel}"] }}]
templates = [{{ name = "code", content = "{TEMPLATE}" }}]
"""
