"""Stand-ins for the HTTP vendors, written from their documentation. `mail` has the mail servers."""

from smsengine.simulator.vendors.aliyun import Aliyun
from smsengine.simulator.vendors.push import Fcm, Jpush
from smsengine.simulator.vendors.standin import Received, StandIn
from smsengine.simulator.vendors.tencent import Tencent
from smsengine.simulator.vendors.webhook import Webhook
from smsengine.simulator.vendors.wecom import Wecom

__all__ = ["Aliyun", "Fcm", "Jpush", "Received", "StandIn", "Tencent", "Webhook", "Wecom"]
