"""Logs in over CMPP 3.0, sends a text of up to 70 characters, and prints its Msg_Id and its receipt's Stat.

CMPP_ACCOUNT=... CMPP_PASSWORD=... python3 send_cmpp.py 127.0.0.1:17890 13800138000 '【演示】你好'

It shows the packets. A real client stays connected, keeps several SUBMITs in flight and stores every DELIVER.
"""

import hashlib
import os
import socket
import struct
import sys
import time

CONNECT, TERMINATE, SUBMIT, DELIVER, ACTIVE_TEST, RESP = 1, 2, 4, 5, 8, 0x80000000

address, mobile, text = sys.argv[1:]
account, password = os.environ["CMPP_ACCOUNT"].encode(), os.environ["CMPP_PASSWORD"].encode()
host, _, port = address.rpartition(":")
stream = socket.create_connection((host, int(port)), timeout=60).makefile("rwb")


def write(command, sequence, body=b""):
    stream.write(struct.pack(">III", 12 + len(body), command, sequence) + body)
    stream.flush()


def read(wanted):
    """The Sequence_Id and body of the next such packet. Heartbeats are answered on the way."""
    while head := stream.read(12):
        length, command, sequence = struct.unpack(">III", head)
        body = stream.read(length - 12)
        if command == wanted:
            return sequence, body
        if command == ACTIVE_TEST:
            write(RESP | ACTIVE_TEST, sequence, b"\0")
    sys.exit("The server closed the connection.")


timestamp = time.strftime("%m%d%H%M%S")
authenticator = hashlib.md5(account + bytes(9) + password + timestamp.encode()).digest()
write(CONNECT, 1, struct.pack(">6s16sBI", account, authenticator, 0x30, int(timestamp)))
if status := int.from_bytes(read(RESP | CONNECT)[1][:4], "big"):
    sys.exit(f"The login was refused with status {status}.")

content = text.encode("utf-16-be")
if len(content) > 140:
    sys.exit("A longer text needs several SUBMITs, each with a UDH.")
fields = (
    struct.pack(">QBBBB10s", 0, 1, 1, 1, 0, b""),  # Msg_Id, part 1 of 1, Registered_Delivery, Msg_level, Service_Id
    struct.pack(">B32sB", 2, b"", 0),  # who pays
    struct.pack(">BBB6s", 0, 0, 8, account),  # TP_pId, TP_udhi, Msg_Fmt (UCS-2), Msg_src
    struct.pack(">2s6s17s17s", b"01", b"000000", b"", b""),  # FeeType, FeeCode, ValId_Time, At_Time
    struct.pack(">21s", os.environ.get("CMPP_SRC_ID", "").encode()),
    struct.pack(">B32sB", 1, mobile.encode(), 0),  # one recipient
    struct.pack(">B", len(content)) + content + bytes(20),  # the last is LinkID
)
write(SUBMIT, 2, b"".join(fields))
msg_id, result = struct.unpack(">QI", read(RESP | SUBMIT)[1])
if result:
    sys.exit(f"The SUBMIT was refused with result {result}.")

while True:
    sequence, body = read(DELIVER)
    is_receipt, report = body[75] == 1, body[77:]
    if is_receipt and int.from_bytes(report[:8], "big") == msg_id:  # any other is left unanswered, so it comes again
        write(RESP | DELIVER, sequence, body[:8] + bytes(4))
        break
write(TERMINATE, 3)
read(RESP | TERMINATE)
print(msg_id, report[8:15].rstrip(b"\0").decode())
