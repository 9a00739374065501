"""Makes one signed request, and prints the answer.

SMS_URL=http://127.0.0.1:18081 SMS_KEY=... SMS_SECRET=... python3 call.py METHOD ROUTE [JSON [IDEMPOTENCY_KEY]]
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


def call(method, path, body="", idempotency_key=None):
    path = "/api/openapi/v1/" + path
    body = body.encode()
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
            return json.loads(answer.read() or "null")
    except HTTPError as refusal:
        sys.exit(refusal.read().decode())


if __name__ == "__main__":
    print(json.dumps(call(*sys.argv[1:]), ensure_ascii=False))
