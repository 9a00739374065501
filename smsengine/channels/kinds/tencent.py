"""Tencent Cloud's SMS service, API version 2021-01-11, signed with TC3-HMAC-SHA256."""

import hashlib
import hmac
import re
import time
from functools import partial
from typing import Any, ClassVar

import msgspec
from msgspec import Struct, field
from yarl import URL

from smsengine import clock
from smsengine.access.inputs import require, require_form
from smsengine.channels.vendors.cloud import CloudOptions, CloudSms, Review, stat_of
from smsengine.channels.vendors.http import JSON, Endpoint, require_endpoint
from smsengine.channels.vendors.vendor import (
    Job,
    News,
    Reply,
    Report,
    Secret,
    Settings,
    VendorError,
    Verdict,
    Word,
    carrier_id,
)
from smsengine.numbers import normalise
from smsengine.storage.connection import Row
from smsengine.storage.queries import load_queries

Q = load_queries(__file__)

_PAGE = 100
_MOST_PAGES = 100  # of one round
_SLACK = 10 * clock.MINUTE  # a reply bears the handset's time, and the vendor's clock is not ours
_REPEATS_KNOWN = 2 * clock.DAY  # well within the time for which a repeated uplink is recognised
_REPLIED_WITHIN = clock.DAY  # of the message
# The beginnings of codes. These first are faults of one number or one text, which say nothing about the channel.
_OF_THE_MESSAGE = (
    "LimitExceeded.PhoneNumber", "LimitExceeded.DeliveryFrequencyLimit", "FailedOperation.PhoneNumber",
    "FailedOperation.ContainSensitiveWord", "FailedOperation.Template", "FailedOperation.Signature",
    "FailedOperation.MarketingSendTimeConstraint", "InvalidParameterValue.IncorrectPhoneNumber",
    "InvalidParameterValue.Template", "InvalidParameterValue.ContentLengthLimit", "InvalidParameterValue.Prohibited",
    "InvalidParameter.DirtyWordFound", "FailedOperation.MissingSignature", "UnsupportedOperation.",
    "UnauthorizedOperation.IndividualUserMarketing",
)  # fmt: skip
_PASSING = (
    "RequestLimitExceeded", "LimitExceeded", "AuthFailure", "UnauthorizedOperation", "ServiceUnavailable",
    "FailedOperation.InsufficientBalanceInSmsPackage", "InternalError.RequestTimeException", "InternalError.Sig",
)  # fmt: skip
_BUSY = ("RequestLimitExceeded", "ServiceUnavailable", "InternalError")
_NO_TEMPLATE = ("FailedOperation.TemplateIdNotExist", "FailedOperation.MissingTemplateList")


class TencentOptions(CloudOptions, frozen=True, kw_only=True):
    secret_id: Word
    sdk_app_id: Word
    region: Word = "ap-guangzhou"
    endpoint: Endpoint = "https://sms.tencentcloudapi.com"


class TencentSecrets(Settings, frozen=True):
    secret_key: Secret = ""


class _Status(Struct, rename="pascal"):
    code: str
    message: str = ""
    serial_no: str = ""


class _Pulled(Struct, rename="pascal"):
    serial_no: str
    subscriber_number: str
    report_status: str
    description: str = ""
    user_receive_time: int = 0
    session_context: str | None = None

    def report(self) -> Report:
        stat = stat_of(self.report_status == "SUCCESS", self.description)
        done = f"{clock.in_beijing(self.user_receive_time * clock.SECOND):%Y-%m-%d %H:%M:%S}"
        return Report(self.serial_no, self.subscriber_number, stat, done)


class _PulledReply(Struct, rename="pascal"):
    subscriber_number: str
    reply_content: str
    reply_time: int
    extend_code: str | None = None


class _Template(Struct, rename="pascal"):
    status_code: int  # 0 in force, 1 under review, 2 approved and not yet in force, -1 refused
    review_reply: str = ""
    template_content: str = ""


class _Response(Struct, rename="pascal"):
    error: _Status | None = None
    send_status_set: list[_Status] = field(default_factory=list)
    pull_sms_send_status_set: list[_Pulled] = field(default_factory=list)
    pull_sms_reply_status_set: list[_PulledReply] = field(default_factory=list)
    describe_template_status_set: list[_Template] = field(default_factory=list)

    def news(self) -> News:
        replies = [
            _reply(_Uplink(each.subscriber_number, each.reply_content, each.reply_time, each.extend_code))
            for each in self.pull_sms_reply_status_set
        ]
        return [*(each.report() for each in self.pull_sms_send_status_set), *replies]


class _Answer(Struct, rename="pascal"):
    response: _Response


class _Receipt(Struct):
    mobile: str
    report_status: str
    sid: str
    errmsg: str = ""
    user_receive_time: str = ""


class _Uplink(Struct):
    mobile: str
    text: str
    time: int
    extend: str | None = None


def authorization(secret_id: str, secret_key: str, host: str, timestamp: int, body: bytes) -> str:
    """Of a POST of JSON to /."""
    day = time.strftime("%Y-%m-%d", time.gmtime(timestamp))
    headers = f"content-type:application/json\nhost:{host}\n"
    request = f"POST\n/\n\n{headers}\ncontent-type;host\n{hashlib.sha256(body).hexdigest()}"
    scope = f"{day}/sms/tc3_request"
    text = f"TC3-HMAC-SHA256\n{timestamp}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
    key = f"TC3{secret_key}".encode()
    for step in *scope.split("/"), text:
        key = hmac.digest(key, step.encode(), "sha256")
    return f"TC3-HMAC-SHA256 Credential={secret_id}/{scope}, SignedHeaders=content-type;host, Signature={key.hex()}"


class Tencent(CloudSms[TencentOptions, TencentSecrets]):
    """It can say only which messages have a receipt. So it is asked before a repeat, yet is repeated to only once."""

    Options, Secrets = TencentOptions, TencentSecrets
    acknowledgement: ClassVar[dict[str, Any]] = {"result": 0, "errmsg": "OK"}
    variable = re.compile(r"\{([0-9]+)\}")

    @classmethod
    def check(cls, options: TencentOptions, secrets: TencentSecrets) -> None:
        require_endpoint(options.endpoint)
        require_form(options.secret_id, "[A-Za-z0-9]+", "options.secret_id", "letters and digits")
        require_form(options.sdk_app_id, "[0-9]+", "options.sdk_app_id", "digits only")
        require_form(options.region, "[a-z0-9-]+", "options.region", "a region such as ap-guangzhou")
        require(secrets.secret_key, "secrets.secret_key", "is required")

    @classmethod
    def account(cls, options: TencentOptions) -> str:
        return options.sdk_app_id

    async def probe(self) -> None:
        await self.review_of("1")

    async def send(self, job: Job) -> Verdict:
        message, app = job.message, {"SmsSdkAppId": self.options.sdk_app_id}
        number, context = f"+86{message.address}", self._context(message.id)
        if job.is_repeat:
            response = await self._receipts_of(message.address, message.send_at)
            if response.error and response.error.code.startswith(_BUSY):  # asking again later may spare a repeat
                return Verdict("passing", response.error.code, response.error.message)
            for each in response.pull_sms_send_status_set:
                if each.session_context == context:
                    await self.surroundings.store(self.channel.id, [each.report()])
                    return Verdict("taken", each.serial_no, "the vendor already had it, so it was not sent again")
        template, values = self.mapped(message)
        request = {**app, "PhoneNumberSet": [number], "TemplateId": template.code, "SignName": template.sign_name}
        request |= {"TemplateParamSet": list(values.values()), "SessionContext": context}
        if self.options.extensions and message.extension:
            request["ExtendCode"] = message.extension
        response = await self._call("SendSms", request, job)
        status = response.error or next(iter(response.send_status_set), _Status("InternalError.NoStatus"))
        if status.code == "Ok":
            return Verdict("taken", status.serial_no)
        if status.code.startswith(_OF_THE_MESSAGE):
            return Verdict("refused", status.code, status.message, False)
        if status.code.startswith(_PASSING):
            return Verdict("passing", status.code, status.message)
        return Verdict("lost" if status.code.startswith("InternalError") else "refused", status.code, status.message)

    def _context(self, message_id: int) -> str:
        return f"{message_id}-{self.channel.id}"

    async def _by_number(self, action: str, address: str, **span: int) -> _Response:
        asked = {"SmsSdkAppId": self.options.sdk_app_id, "PhoneNumber": f"+86{address}", "Offset": 0, "Limit": _PAGE}
        return await self._call(action, asked | span)

    async def _receipts_of(self, address: str, since: int) -> _Response:
        return await self._by_number("PullSmsSendStatusByPhoneNumber", address, BeginTime=since // clock.SECOND)

    async def ask_about(self, awaited: Row) -> None:
        response = _unless_refused(await self._receipts_of(awaited["address"], awaited["send_at"]))
        its = [
            each.report()
            for each in response.pull_sms_send_status_set
            if carrier_id(each.serial_no) in awaited["carrier_ids"]
            or each.session_context == self._context(awaited["id"])
        ]
        await self.surroundings.store(self.channel.id, its)

    def names_of(self, variables: list[str]) -> dict[str, str]:
        return {str(place): our for place, our in enumerate(super().names_of(variables).values(), 1)}

    async def pull(self) -> None:
        """What has been pulled is not offered again. A receipt that is lost so is asked for once it is overdue, and
        replies as soon as a pull is found to have broken off."""
        await self._empty("PullSmsSendStatus")
        fetch, began = partial(self.surroundings.fetch, channel_id=self.channel.id), clock.now()
        (pulls,) = await fetch(Q.begin_pull, now=began)
        try:
            is_empty = await self._empty("PullSmsReplyStatus")
        except VendorError:  # a refusal hands nothing over
            await fetch(Q.end_pull, whole_until=0)
            raise
        await fetch(Q.end_pull, whole_until=began if is_empty else 0)
        if pulls["ask_below"]:
            await self._recover_replies(pulls)

    async def _empty(self, action: str) -> bool:
        """Store what one of its queues holds. Returns whether that was all."""
        for _ in range(_MOST_PAGES):
            response = await self._call(action, {"SmsSdkAppId": self.options.sdk_app_id, "Limit": _PAGE})
            await self.surroundings.store(self.channel.id, news := _unless_refused(response).news())
            if len(news) < _PAGE:
                return True
        return False

    async def _recover_replies(self, pulls: Row) -> None:
        """Ask about the next few numbers that may have replied. A reply that we have already is dropped as a repeat."""
        since, app = max(pulls["lost_since"] - _SLACK, clock.now() - _REPEATS_KNOWN), self.options.sdk_app_id
        span = {"BeginTime": since // clock.SECOND, "EndTime": (pulls["lost_until"] + _SLACK) // clock.SECOND}
        channels = self.surroundings.snapshot().channels.values()
        ids = [each.id for each in channels if each.kind == self.channel.kind and each.options.sdk_app_id == app]
        rows = await self.surroundings.fetch(
            Q.recent_numbers, channel_ids=ids, since=since - _REPLIED_WITHIN, below=pulls["ask_below"], size=_PAGE
        )
        reached = pulls["ask_below"] if rows and since < pulls["lost_until"] else None
        try:
            for message_id, address in rows if reached else ():
                if address:
                    response = await self._by_number("PullSmsReplyStatusByPhoneNumber", address, **span)
                    if response.error and response.error.code.startswith(_PASSING + _BUSY):
                        return
                    await self.surroundings.store(self.channel.id, response.news())
                reached = message_id
        finally:
            await self.surroundings.fetch(Q.asked_down_to, channel_id=self.channel.id, id=reached)

    async def review_of(self, code: str) -> Review:
        if not code.isdecimal():
            return Review("rejected", "a TemplateId is a number")
        response = await self._call("DescribeSmsTemplateList", {"International": 0, "TemplateIdSet": [int(code)]})
        if response.error and response.error.code in _NO_TEMPLATE:
            return Review("rejected", response.error.message)
        found = next(iter(_unless_refused(response).describe_template_status_set), _Template(-1, "no such template"))
        if found.status_code < 0:
            return Review("rejected", found.review_reply)
        return Review("pending" if found.status_code else "approved", wording=found.template_content)

    async def read_callback(self, what: str, body: bytes) -> News:
        if what == "uplinks":
            return [_reply(msgspec.json.decode(body, type=_Uplink))]
        return [
            Report(each.sid, each.mobile, stat_of(each.report_status == "SUCCESS", each.errmsg), each.user_receive_time)
            for each in msgspec.json.decode(body, type=list[_Receipt])
        ]

    async def _call(self, action: str, request: dict[str, Any], job: Job | None = None) -> _Response:
        options, body, timestamp = self.options, msgspec.json.encode(request), int(time.time())
        origin = URL(options.endpoint).origin()
        host = str(origin.host_port_subcomponent)
        headers = JSON | {
            "Host": host,
            "X-TC-Action": action,
            "X-TC-Version": "2021-01-11",
            "X-TC-Region": options.region,
            "X-TC-Timestamp": str(timestamp),
            "Authorization": authorization(options.secret_id, self.secrets.secret_key, host, timestamp, body),
        }
        _, answer = await self.request("POST", origin, headers=headers, body=body, job=job)
        return msgspec.json.decode(answer, type=_Answer).response


def _unless_refused(response: _Response) -> _Response:
    if response.error:
        raise VendorError(Verdict("passing", response.error.code, response.error.message))
    return response


def _reply(uplink: _Uplink) -> Reply:
    """A reply has no id, so a repeat is known by all that it holds."""
    address = normalise(uplink.mobile) or uplink.mobile
    return Reply(f"{address} {uplink.time} {uplink.text}", address, uplink.extend or "", uplink.text)
