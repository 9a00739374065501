"""WeCom: an application's message to one member of a company."""

from functools import cached_property, partial
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from yarl import URL

from smsengine import clock
from smsengine.access.inputs import require
from smsengine.channels import payloads
from smsengine.channels.vendors.http import JSON, Endpoint, HttpVendor, Token, require_endpoint
from smsengine.channels.vendors.vendor import Job, Secret, Settings, VendorError, Verdict, Word
from smsengine.sending.admission import FURTHEST_SCHEDULE, LONGEST_VALIDITY
from smsengine.sending.ids import first_id
from smsengine.sending.message import Message
from smsengine.storage.queries import load_queries

Q = load_queries(__file__)

_BAD_TOKEN = ("40001", "40014", "41001", "42001")
_NO_MEMBER = (40003, 46004, 60111, 81013, 82001)
_PASSING = (-1, 45009, 45033)  # busy, too often, too many at once
_OF_THE_APPLICATION = (40056, 48002, 50003, 60020, 301002)  # unknown, disabled, or not allowed from our address
_CHECK_SECONDS = 1800


class WecomOptions(Settings, frozen=True, kw_only=True):
    corp_id: Word
    agent_id: Annotated[int, Meta(ge=1, le=2**31 - 1)]
    endpoint: Endpoint = "https://qyapi.weixin.qq.com"


class WecomSecrets(Settings, frozen=True):
    secret: Secret = ""


class _Answer(Struct):
    errcode: int = 0
    errmsg: str = ""
    access_token: str = ""
    expires_in: int = 7200
    msgid: str = ""
    invaliduser: str = ""
    unlicenseduser: str = ""


class Wecom(HttpVendor[WecomOptions, WecomSecrets]):
    Options, Secrets = WecomOptions, WecomSecrets
    medium = "wecom"
    knows_repeats = True

    @classmethod
    def check(cls, options: WecomOptions, secrets: WecomSecrets) -> None:
        require_endpoint(options.endpoint)
        require(secrets.secret, "secrets.secret", "is required")

    @cached_property
    def _token(self) -> Token:
        return Token(self._fetch_token)

    async def _fetch_token(self) -> tuple[str, float]:
        query = {"corpid": self.options.corp_id, "corpsecret": self.secrets.secret}
        _, body = await self.request("GET", URL(self.options.endpoint) / "cgi-bin/gettoken" % query)
        answer = msgspec.json.decode(body, type=_Answer)
        if not answer.access_token:
            raise VendorError(Verdict("passing", str(answer.errcode), answer.errmsg))
        return answer.access_token, answer.expires_in

    async def probe(self) -> None:
        await self._fetch_token()

    async def send(self, job: Job) -> Verdict:
        is_checked = not await self._has_twin(job.message)
        return await self._token.use(partial(self._send, job, is_checked), _BAD_TOKEN, job)

    async def _has_twin(self, message: Message) -> bool:
        """WeCom's duplicate check goes by content, so it would silently drop the second of two equal messages."""
        since = clock.now() - 2 * _CHECK_SECONDS * clock.SECOND  # an attempt is stored some time before it is written
        oldest = first_id(since - FURTHEST_SCHEDULE - LONGEST_VALIDITY)
        twin = {"id": message.id, "address": message.address, "content": message.content}
        return bool(await self.surroundings.fetch(Q.twin_of, **twin, since=since, oldest=oldest))

    async def _send(self, job: Job, is_checked: bool, token: str) -> Verdict:
        chat = payloads.read(job.message, payloads.Chat)
        kind = "markdown" if chat.markdown else "text"
        request = {
            "touser": job.message.address,
            "agentid": self.options.agent_id,
            "msgtype": kind,
            kind: {"content": chat.text},
            "enable_duplicate_check": int(is_checked),
            "duplicate_check_interval": _CHECK_SECONDS,
        }
        url = URL(self.options.endpoint) / "cgi-bin/message/send" % {"access_token": token}
        status, body = await self.request("POST", url, headers=JSON, body=msgspec.json.encode(request), job=job)
        if status != 200:
            return Verdict("lost", f"HTTP {status}")
        answer = msgspec.json.decode(body, type=_Answer)
        code = str(answer.errcode)
        if answer.unlicenseduser:
            return Verdict("refused", code, "the member has no licence for the interface", False)
        if answer.errcode in _NO_MEMBER or answer.invaliduser:
            return Verdict("dead", code, answer.errmsg)
        if answer.errcode == 0:
            return Verdict("taken", answer.msgid)
        if answer.errcode in _PASSING + _OF_THE_APPLICATION or code in _BAD_TOKEN:
            return Verdict("passing", code, answer.errmsg)
        return Verdict("refused", code, answer.errmsg, False)
