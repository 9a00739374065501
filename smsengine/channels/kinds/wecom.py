"""WeCom: an application's message to one member of a company."""

from functools import cached_property, partial
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from yarl import URL

from smsengine.access.inputs import require
from smsengine.channels import payloads
from smsengine.channels.http import JSON, Endpoint, HttpVendor, Token, require_endpoint
from smsengine.channels.vendor import Job, Secret, Settings, VendorError, Verdict, Word, carrier_id

_BAD_TOKEN = ("40001", "40014", "41001", "42001")
_NO_MEMBER = (40003, 60111, 81013)
_PASSING = (-1, 45009, 45033, 60020)  # busy, too often, too many at once, our address is not listed
_SHORTEST_CHECK, _LONGEST_CHECK = 3600, 4 * 3600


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
        return await self._token.use(partial(self._send, job), _BAD_TOKEN, job)

    async def _send(self, job: Job, token: str) -> Verdict:
        chat = payloads.read(job.message, payloads.Chat)
        kind = "markdown" if chat.markdown else "text"
        # WeCom drops a request equal to a recent one. With an interval of its own, each message is equal to its own
        # repeats, and not to another message that happens to say the same.
        interval = _SHORTEST_CHECK + carrier_id(str(job.message.id)) % (_LONGEST_CHECK - _SHORTEST_CHECK)
        request = {
            "touser": job.message.address,
            "agentid": self.options.agent_id,
            "msgtype": kind,
            kind: {"content": chat.text},
            "enable_duplicate_check": 1,
            "duplicate_check_interval": interval,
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
        return Verdict(
            "passing" if answer.errcode in _PASSING or code in _BAD_TOKEN else "refused", code, answer.errmsg
        )
