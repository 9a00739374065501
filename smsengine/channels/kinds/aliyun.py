"""Aliyun's SMS service, API version 2017-05-25, signed with ACS3-HMAC-SHA256."""

import hashlib
import hmac
import re
import time
import uuid
from collections.abc import Mapping
from typing import Any, ClassVar
from urllib.parse import quote

import msgspec
from msgspec import Struct, field
from yarl import URL

from smsengine import clock
from smsengine.access.inputs import require, require_form
from smsengine.channels.vendors.cloud import CloudOptions, CloudSms, Review, stat_of
from smsengine.channels.vendors.http import Endpoint, require_endpoint
from smsengine.channels.vendors.vendor import Job, News, Reply, Report, Secret, Settings, VendorError, Verdict, Word
from smsengine.numbers import normalise
from smsengine.storage.connection import Row

_NO_BODY = hashlib.sha256().hexdigest()
_PAGE, _MOST_PAGES = 50, 10
# Any other isv code is the fault of one number or one text, which says nothing about the channel.
_OF_THE_ACCOUNT = {
    "isv.OUT_OF_SERVICE", "isv.AMOUNT_NOT_ENOUGH", "isv.ACCOUNT_ABNORMAL", "isv.DAY_LIMIT_CONTROL",
    "isv.MONTH_LIMIT_CONTROL", "isv.PRODUCT_UN_SUBSCRIPT", "isv.PRODUCT_UNSUBSCRIBE", "isv.ACCOUNT_NOT_EXISTS",
    "isv.DENY_IP_RANGE", "isv.SECURITY_FROZEN_ACCOUNT", "isv.SYSTEM_ERROR",
}  # fmt: skip


class AliyunOptions(CloudOptions, frozen=True, kw_only=True):
    access_key_id: Word
    endpoint: Endpoint = "https://dysmsapi.aliyuncs.com"


class AliyunSecrets(Settings, frozen=True):
    access_key_secret: Secret = ""


class _Detail(Struct, rename="pascal"):
    out_id: str = ""
    send_status: int = 1  # 1 awaits its receipt, 2 failed, 3 delivered
    err_code: str = ""
    receive_date: str = ""


class _Answer(Struct, rename="pascal"):
    code: str
    message: str = ""
    biz_id: str = ""
    details: dict[str, list[_Detail]] = field(default_factory=dict, name="SmsSendDetailDTOs")
    template_status: str | int = ""
    template_content: str = ""
    audit_info: dict[str, str | None] = field(default_factory=dict)


class _Receipt(Struct):
    phone_number: str
    success: bool
    out_id: str | None = None
    err_code: str | None = None
    report_time: str | None = None


class _Uplink(Struct):
    phone_number: str
    content: str
    sequence_id: str | int
    dest_code: str | None = None


def canonical_query(query: Mapping[str, str]) -> str:
    return "&".join(f"{name}={quote(value, safe='~')}" for name, value in sorted(query.items()))


def authorization(key_id: str, secret: str, query: Mapping[str, str], headers: Mapping[str, str]) -> str:
    """Of a POST to / without a body. The headers' names are in lower case."""
    names = ";".join(sorted(headers))
    lines = "".join(f"{name}:{value}\n" for name, value in sorted(headers.items()))
    digest = hashlib.sha256(f"POST\n/\n{canonical_query(query)}\n{lines}\n{names}\n{_NO_BODY}".encode()).hexdigest()
    signature = hmac.digest(secret.encode(), f"ACS3-HMAC-SHA256\n{digest}".encode(), "sha256").hex()
    return f"ACS3-HMAC-SHA256 Credential={key_id},SignedHeaders={names},Signature={signature}"


class Aliyun(CloudSms[AliyunOptions, AliyunSecrets]):
    Options, Secrets = AliyunOptions, AliyunSecrets
    knows_repeats = True
    acknowledgement: ClassVar[dict[str, Any]] = {"code": 0, "msg": "OK"}
    variable = re.compile(r"\$\{([^{}]*)\}")

    @classmethod
    def check(cls, options: AliyunOptions, secrets: AliyunSecrets) -> None:
        require_endpoint(options.endpoint)
        require_form(options.access_key_id, "[A-Za-z0-9.]+", "options.access_key_id", "letters and digits")
        require(secrets.access_key_secret, "secrets.access_key_secret", "is required")

    @classmethod
    def account(cls, options: AliyunOptions) -> str:
        return options.access_key_id

    async def probe(self) -> None:
        _, answer = await self._call("GetSmsTemplate", {"TemplateCode": "SMS_0"})
        if answer.code in _OF_THE_ACCOUNT or not answer.code.startswith(("OK", "isv.")):  # isv: the service let us in
            raise VendorError(Verdict("passing", answer.code))

    async def send(self, job: Job) -> Verdict:
        message = job.message
        out_id = self._out_id(message.id)
        if job.is_repeat and await self._has(message.id, message.address, message.send_at):
            return Verdict("taken", "FOUND", "the vendor already had it, so it was not sent again", reference=out_id)
        template, values = self.mapped(message)
        query = {"PhoneNumbers": message.address, "SignName": template.sign_name, "TemplateCode": template.code}
        query |= {"OutId": out_id, "TemplateParam": msgspec.json.encode(values).decode()}
        if self.options.extensions and message.extension:
            query["SmsUpExtendCode"] = message.extension
        status, answer = await self._call("SendSms", query, job)
        if answer.code == "OK":
            return Verdict("taken", answer.biz_id, reference=out_id)
        if answer.code.startswith("isv.") and answer.code not in _OF_THE_ACCOUNT:
            return Verdict("refused", answer.code, answer.message, False)
        is_doubtful = answer.code.endswith(".SYSTEM_ERROR") or (status >= 500 and status != 503)
        # The words of a refused signature quote the request, and so the number and the variables.
        return Verdict("lost" if is_doubtful else "passing", answer.code, answer.message if status == 200 else "")

    def _out_id(self, message_id: int) -> str:
        """Reports are matched by it and not by BizId, which a lost answer takes with it."""
        return f"{message_id}-{self.channel.id}"

    async def _has(self, message_id: int, address: str, since: int) -> bool:
        """Whether the vendor has this message. If it also has its receipt, that is stored."""
        for day in range(clock.day_of(clock.now()), clock.day_of(since) - 1, -1):
            query = {"PhoneNumber": address, "SendDate": f"{clock.in_beijing(clock.start_of(day)):%Y%m%d}"}
            for page in range(1, _MOST_PAGES + 1):
                answer = await self._ask("QuerySendDetails", **query, PageSize=str(_PAGE), CurrentPage=str(page))
                details = answer.details.get("SmsSendDetailDTO", [])
                if found := next((each for each in details if each.out_id == self._out_id(message_id)), None):
                    if found.send_status != 1:
                        stat = stat_of(found.send_status == 3, found.err_code)
                        report = Report(found.out_id, address, stat, found.receive_date)
                        await self.surroundings.store(self.channel.id, [report])
                    return True
                if len(details) < _PAGE:
                    break
        return False

    async def ask_about(self, awaited: Row) -> None:
        await self._has(awaited["id"], awaited["address"], awaited["send_at"])

    async def review_of(self, code: str) -> Review:
        _, answer = await self._call("GetSmsTemplate", {"TemplateCode": code})
        if answer.code == "isv.SMS_TEMPLATE_ILLEGAL":
            return Review("rejected", answer.message)
        if answer.code != "OK":
            raise VendorError(Verdict("passing", answer.code))
        if (status := str(answer.template_status)) in ("0", "1"):
            return Review("approved" if status == "1" else "pending", wording=answer.template_content)
        return Review("rejected", answer.audit_info.get("RejectInfo") or "")

    async def read_callback(self, what: str, body: bytes) -> News:
        if what == "uplinks":
            return [
                Reply(str(each.sequence_id), _number(each.phone_number), self._extension(each), each.content)
                for each in msgspec.json.decode(body, type=list[_Uplink])
            ]
        return [
            Report(
                each.out_id, _number(each.phone_number), stat_of(each.success, each.err_code or ""),
                each.report_time or "",
            )
            for each in msgspec.json.decode(body, type=list[_Receipt])
            if each.out_id  # otherwise another program sent it
        ]  # fmt: skip

    def _extension(self, uplink: _Uplink) -> str:
        """Unless we chose it, the vendor made it up, and it could be taken for an application's."""
        return uplink.dest_code or "" if self.options.extensions else ""

    async def _ask(self, action: str, **query: str) -> _Answer:
        _, answer = await self._call(action, query)
        if answer.code != "OK":
            raise VendorError(Verdict("passing", answer.code))
        return answer

    async def _call(self, action: str, query: Mapping[str, str], job: Job | None = None) -> tuple[int, _Answer]:
        origin = URL(self.options.endpoint).origin()
        headers = {
            "host": str(origin.host_port_subcomponent),
            "x-acs-action": action,
            "x-acs-version": "2017-05-25",
            "x-acs-date": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
            "x-acs-signature-nonce": uuid.uuid4().hex,
            "x-acs-content-sha256": _NO_BODY,
            "content-type": "application/x-www-form-urlencoded",
        }
        signed = authorization(self.options.access_key_id, self.secrets.access_key_secret, query, headers)
        url = URL(f"{origin}/?{canonical_query(query)}", encoded=True)
        headers |= {"authorization": signed, "accept": "application/json"}
        status, body = await self.request("POST", url, headers=headers, job=job)
        return status, msgspec.json.decode(body, type=_Answer)


def _number(written: str) -> str:
    return normalise(written) or written
