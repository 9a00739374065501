"""Receives webhooks, verifies them, and prints each event once.

SMS_WEBHOOK_SECRET=... python3 receive.py 8099
"""

import hmac
import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

SECRET = os.environ["SMS_WEBHOOK_SECRET"].encode()
seen = set()  # in earnest, a unique column in your database


def is_genuine(headers, body):
    timestamp = headers.get("X-Timestamp", "")
    if not timestamp.isdecimal() or abs(int(timestamp) - int(time.time())) > 300:
        return False
    expected = hmac.new(SECRET, timestamp.encode() + b"\n" + body, "sha256").hexdigest().encode()
    # While the secret is being changed, yours may still be the old one.
    signatures = (headers.get(name, "").encode() for name in ("X-Signature", "X-Signature-Old"))
    return any(hmac.compare_digest(expected, signature) for signature in signatures)


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if genuine := is_genuine(self.headers, body):
            posted = json.loads(body)
            for event in posted.get("events", [posted]):
                if event["eventId"] not in seen:
                    seen.add(event["eventId"])
                    print(json.dumps(event, ensure_ascii=False), flush=True)
        self.send_response(204 if genuine else 401)
        self.end_headers()


HTTPServer(("127.0.0.1", int(sys.argv[1])), Webhook).serve_forever()
