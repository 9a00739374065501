#!/bin/sh
# Sends a message with curl and openssl, and prints its final status.
#   SMS_URL=http://127.0.0.1:18081 SMS_KEY=... SMS_SECRET=... sh send.sh 13800138000 '【演示】你好'
# openssl takes the secret as an argument, which other users of this machine can see.
set -eu

call() { # METHOD PATH BODY [further curl options]
    method=$1 path=/api/openapi/v1/$2 body=$3
    shift 3
    timestamp=$(date +%s) nonce=$(openssl rand -hex 16)
    body_hash=$(printf %s "$body" | openssl dgst -sha256 -r | cut -d' ' -f1)
    signature=$(printf '%s\n%s\n%s\n%s\n%s' "$method" "$path" "$timestamp" "$nonce" "$body_hash" |
        openssl dgst -sha256 -hmac "$SMS_SECRET" -r | cut -d' ' -f1)
    [ -z "$body" ] || set -- "$@" -H 'Content-Type: application/json' --data-binary "$body"
    answer=$(curl -sS --fail-with-body --max-time 30 -X "$method" "$SMS_URL$path" -H "X-App-Key: $SMS_KEY" \
        -H "X-Timestamp: $timestamp" -H "X-Nonce: $nonce" -H "X-Signature: $signature" "$@") ||
        { printf '%s\n' "$answer" >&2 && exit 1; }
}

# A shell has no JSON: these two do for one line of text. Use jq for more.
quoted() { printf '"%s"' "$(printf %s "$1" | sed 's/["\\]/\\&/g')"; }
field() { printf %s "$answer" | sed -n "s/.*\"$1\":\"\([^\"]*\)\".*/\1/p"; }

call POST sms/messages "{\"mobile\":$(quoted "$1"),\"content\":$(quoted "$2")}" \
    -H "Idempotency-Key: $(openssl rand -hex 16)"
id=$(field messageId)
for _ in $(seq 30); do
    call GET "sms/messages/$id" ''
    [ -z "$(field doneAt)" ] || break
    sleep 1
done
echo "$id $(field status)"
