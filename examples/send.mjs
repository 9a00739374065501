// Sends a message and prints its final status. Node 18 or later.
//   SMS_URL=http://127.0.0.1:18081 SMS_KEY=... SMS_SECRET=... node send.mjs 13800138000 '【演示】你好'
import { createHash, createHmac, randomUUID } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";

async function call(method, path, payload, idempotencyKey) {
  const url = new URL(`${process.env.SMS_URL}/api/openapi/v1/${path}`);
  const body = payload && JSON.stringify(payload);
  const timestamp = String(Math.floor(Date.now() / 1000));
  const nonce = randomUUID();
  const text = [method, url.pathname, timestamp, nonce, createHash("sha256").update(body ?? "").digest("hex")].join("\n");
  const headers = {
    "Content-Type": "application/json",
    "X-App-Key": process.env.SMS_KEY,
    "X-Timestamp": timestamp,
    "X-Nonce": nonce,
    "X-Signature": createHmac("sha256", process.env.SMS_SECRET).update(text).digest("hex"),
    ...(idempotencyKey && { "Idempotency-Key": idempotencyKey }),
  };
  const answer = await fetch(url, { method, headers, body, signal: AbortSignal.timeout(30_000) });
  if (!answer.ok) throw new Error(await answer.text());
  return answer.json();
}

const [mobile, content] = process.argv.slice(2);
// Keep the key with your order, and give the same one if you have to try again.
let message = await call("POST", "sms/messages", { mobile, content }, randomUUID());
for (let tries = 0; tries < 30; tries++) {
  message = await call("GET", `sms/messages/${message.messageId}`);
  if (message.doneAt) break;
  await sleep(1000);
}
console.log(message.messageId, message.status);
