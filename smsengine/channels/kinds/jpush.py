"""Push through JPush's API v3, to one registration id."""

import asyncio
import base64
from time import monotonic
from typing import Any

import msgspec
from msgspec import Struct, field
from yarl import URL

from smsengine import clock
from smsengine.access.inputs import require, require_form
from smsengine.channels import payloads
from smsengine.channels.vendors.http import JSON, Endpoint, HttpVendor, require_endpoint
from smsengine.channels.vendors.vendor import Job, Secret, Settings, Surroundings, VendorError, Verdict, Word
from smsengine.sending.snapshot import Channel

_CIDS_AT_ONCE = 1000
_CID_SECONDS = 12 * 3600  # half of their life, so that one still holds for its message's repeats
_MOST_REMEMBERED = 100_000
_NO_DEVICE = 1011
_BAD_KEY = 1008
_DOUBTFUL = (1000, 1030)  # its own fault, and its own timeout


class JpushOptions(Settings, frozen=True, kw_only=True):
    app_key: Word
    apns_production: bool = True
    endpoint: Endpoint = "https://api.jpush.cn"


class JpushSecrets(Settings, frozen=True):
    master_secret: Secret = ""


class _Fault(Struct):
    code: int = 0
    message: str = ""


class _Answer(Struct):
    msg_id: str | int = ""
    cidlist: list[str] = field(default_factory=list)
    error: _Fault = field(default_factory=_Fault)


class Jpush(HttpVendor[JpushOptions, JpushSecrets]):
    """JPush pushes once for each cid, which it hands out. A restart forgets which message had which."""

    Options, Secrets = JpushOptions, JpushSecrets
    medium = "push"
    address_prefix = "jpush:"
    knows_repeats = True

    def __init__(self, channel: Channel, surroundings: Surroundings) -> None:
        super().__init__(channel, surroundings)
        login = base64.b64encode(f"{self.options.app_key}:{self.secrets.master_secret}".encode()).decode()
        self._headers = JSON | {"Authorization": f"Basic {login}"}
        self._unused: list[str] = []
        self._unused_until = 0.0
        self._cids: dict[int, str] = {}  # of messages that may be repeated
        self._fetching = asyncio.Lock()

    @classmethod
    def check(cls, options: JpushOptions, secrets: JpushSecrets) -> None:
        require_endpoint(options.endpoint)
        require_form(options.app_key, "[A-Za-z0-9]+", "options.app_key", "letters and digits")
        require(secrets.master_secret, "secrets.master_secret", "is required")

    async def _cid_of(self, message_id: int) -> str:
        async with self._fetching:
            if message_id not in self._cids:
                if not self._unused or monotonic() > self._unused_until:
                    _, answer = await self._call(
                        "GET", URL(self.options.endpoint) / "v3/push/cid" % {"count": _CIDS_AT_ONCE}
                    )
                    if not answer.cidlist:
                        raise VendorError(Verdict("passing", str(answer.error.code), answer.error.message))
                    self._unused, self._unused_until = answer.cidlist, monotonic() + _CID_SECONDS
                if len(self._cids) >= _MOST_REMEMBERED:
                    del self._cids[next(iter(self._cids))]
                self._cids[message_id] = self._unused.pop()
            return self._cids[message_id]

    async def probe(self) -> None:
        await self._cid_of(0)

    async def send(self, job: Job) -> Verdict:
        message, note = job.message, payloads.read(job.message, payloads.Note)
        request = {
            "cid": await self._cid_of(message.id),
            "platform": "all",
            "audience": {"registration_id": [message.address.removeprefix(self.address_prefix)]},
            "notification": {
                "alert": note.body,
                "android": {"alert": note.body, "title": note.title, "extras": note.data},
                "ios": {"alert": {"title": note.title, "body": note.body}, "extras": note.data},
            },
            "options": {
                "time_to_live": max(message.expires_at - clock.now(), 0) // clock.SECOND,
                "apns_production": self.options.apns_production,
            },
        }
        status, answer = await self._call("POST", URL(self.options.endpoint) / "v3/push", request, job)
        fault, code = answer.error, str(answer.error.code)
        if status not in (200, 400) or fault.code == _BAD_KEY:
            return Verdict("lost" if fault.code in _DOUBTFUL else "passing", code, fault.message)
        self._cids.pop(message.id, None)
        if status == 200:
            return Verdict("taken", str(answer.msg_id))
        if fault.code == _NO_DEVICE or (fault.code == 1003 and "registration_id" in fault.message):
            return Verdict("dead", code, fault.message)
        return Verdict("refused", code, fault.message, False)

    async def _call(self, method: str, url: URL, request: Any = None, job: Job | None = None) -> tuple[int, _Answer]:
        body = request and msgspec.json.encode(request)
        status, answer = await self.request(method, url, headers=self._headers, body=body, job=job)
        return status, msgspec.json.decode(answer, type=_Answer)
