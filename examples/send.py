"""Sends a message and prints its final status.

SMS_URL=http://127.0.0.1:18081 SMS_KEY=... SMS_SECRET=... python3 send.py 13800138000 '【演示】你好'
"""

import hashlib
import hmac
import json
import os
import sys
import time
import uuid
from urllib.error import HTTPError
from urllib.request import Request, urlopen


def call(method, path, payload=None, idempotency_key=None):
    path = "/api/openapi/v1/" + path
    body = json.dumps(payload).encode() if payload else b""
    timestamp, nonce = str(int(time.time())), uuid.uuid4().hex
    text = "\n".join([method, path.partition("?")[0], timestamp, nonce, hashlib.sha256(body).hexdigest()])
    headers = {
        "Content-Type": "application/json",
        "X-App-Key": os.environ["SMS_KEY"],
        "X-Timestamp": timestamp,
        "X-Nonce": nonce,
        "X-Signature": hmac.new(os.environ["SMS_SECRET"].encode(), text.encode(), "sha256").hexdigest(),
    }
    if idempotency_key:
        headers["Idempotency-Key"] = idempotency_key
    try:
        with urlopen(Request(os.environ["SMS_URL"] + path, body or None, headers, method=method), timeout=30) as answer:
            return json.load(answer)
    except HTTPError as refusal:
        sys.exit(refusal.read().decode())


# Keep the key with your order, and give the same one if you have to try again.
sent = call("POST", "sms/messages", {"mobile": sys.argv[1], "content": sys.argv[2]}, idempotency_key=uuid.uuid4().hex)
for _ in range(30):
    message = call("GET", f"sms/messages/{sent['messageId']}")
    if message["doneAt"]:
        break
    time.sleep(1)
print(message["messageId"], message["status"])
