"""Sends a message and prints its final status. The signing is in call.py.

SMS_URL=http://127.0.0.1:18081 SMS_KEY=... SMS_SECRET=... python3 send.py 13800138000 '【演示】你好'
"""

import json
import sys
import time
import uuid

from call import call

body = json.dumps({"mobile": sys.argv[1], "content": sys.argv[2]})
# Keep the key with your order, and give the same one if you have to try again.
sent = call("POST", "sms/messages", body, idempotency_key=uuid.uuid4().hex)
for _ in range(30):
    message = call("GET", f"sms/messages/{sent['messageId']}")
    if message["doneAt"]:
        break
    time.sleep(1)
print(message["messageId"], message["status"])
