// Receives webhooks, verifies them, and prints each event once.
//   SMS_WEBHOOK_SECRET=... node receive.mjs 8099
import { createHmac, timingSafeEqual } from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

const seen = new Set(); // in earnest, a unique column in your database

function isGenuine(headers, body) {
  const timestamp = headers["x-timestamp"];
  if (!(Math.abs(timestamp - Date.now() / 1000) <= 300)) return false;
  const expected = createHmac("sha256", process.env.SMS_WEBHOOK_SECRET).update(`${timestamp}\n`).update(body).digest();
  // While the secret is being changed, yours may still be the old one.
  return ["x-signature", "x-signature-old"]
    .map((name) => Buffer.from(headers[name] ?? "", "hex"))
    .some((signature) => signature.length === expected.length && timingSafeEqual(signature, expected));
}

createServer(async (request, response) => {
  const body = await buffer(request).catch(() => null);
  if (!body || !isGenuine(request.headers, body)) return response.writeHead(401).end();
  const posted = JSON.parse(body);
  for (const event of posted.events ?? [posted]) {
    if (!seen.has(event.eventId)) console.log(JSON.stringify(event));
    seen.add(event.eventId);
  }
  response.writeHead(204).end();
}).listen(Number(process.argv[2]), "127.0.0.1");
