"""What carriers' codes mean. Beyond the protocol's own these are hints: carriers and resellers disagree."""

import re

_STATS = {
    "DELIVRD": "delivered to the handset",
    "ACCEPTD": "taken on by the network, which is not final",
    "UNKNOWN": "the carrier does not know what became of it",
    "EXPIRED": "the handset was not reached in time",
    "DELETED": "deleted before delivery",
    "UNDELIV": "it could not be delivered",
    "REJECTD": "rejected by the network",
}
_HINTS = {
    "DB:0141": "the number is on a blocklist",
    "DB:0144": "the number is on a blocklist",
    "DB:0142": "the number has had its daily share",
    "MK:0001": "no such number",
    "MK:0012": "no such number",
    "MK:0005": "the number is suspended or unknown",
    "MK:0017": "the handset is full",
    "MI:0013": "the number is suspended or the handset off",
    "MI:0024": "the number is suspended or the handset off",
    "ID:0076": "the text holds a forbidden word",
    "BLACK": "the number is on a blocklist",
}
_SYSTEMS = {
    "M": "the SMS centre",
    "I": "the next gateway",
    "C": "the carrier's prepaid billing",
    "D": "the carrier's service platform",
    "S": "the service provider",
}
_FAULTS = {"A": "did not respond", "B": "refused it", "C": "sent no report"}
_RESULTS = {
    1: "malformed packet",
    2: "bad command",
    3: "repeated sequence number",
    4: "bad length",
    5: "bad fee code",
    6: "content too long",
    7: "bad Service_Id",
    8: "flow control",
    9: "the payer is not served here",
    10: "bad Src_Id",
    11: "bad Msg_src",
    12: "bad Fee_terminal_Id",
    13: "bad recipient number",
}


def stat_meaning(stat: str) -> str:
    if stat in _STATS:
        return _STATS[stat]
    if stat in _HINTS:
        return f"usually: {_HINTS[stat]}"
    if found := re.fullmatch(r"([MICDS])([ABC]):\d{4}", stat):
        return f"{_SYSTEMS[found[1]]} {_FAULTS[found[2]]}"
    if stat.startswith(("MK", "MI", "MN")):
        return "usually a fault of the number or the handset"
    return "the carrier's own code for a failure"


def result_meaning(result: int) -> str:
    """For a SUBMIT_RESP that is not 0."""
    return _RESULTS.get(result, "the carrier's own code")
