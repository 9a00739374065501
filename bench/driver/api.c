/* smsengine's HTTP customer: one signed request at a time on each kept-alive connection, and a server for webhooks. */
#include "driver.h"
#include <time.h>

enum { TOKEN_SIZE = 32, TOLERANCE_SECONDS = 300 };
enum purpose { NONCE, IDEMPOTENCY_KEY, CLIENT_ID };

/* Unique to n and the purpose, and scattered like customers' UUIDs: in order, they would spare an index. */
static void token_of(int n, enum purpose purpose, char token[TOKEN_SIZE + 1]) {
    uint64_t bits = (uint64_t)(purpose + 1) << 32 | n;
    for (int i = 0; i < TOKEN_SIZE; i++) {
        if (i % 16 == 0) bits *= 0x9e3779b97f4a7c15, bits ^= bits >> 32; /* neither step merges two values */
        token[i] = "0123456789abcdef"[bits >> (60 - 4 * (i % 16)) & 15];
    }
    token[TOKEN_SIZE] = 0;
}

static bool has_its_client_id(const struct record *record, int n) {
    char expected[TOKEN_SIZE + 1] = "";
    if (options.client_ids) token_of(n, CLIENT_ID, expected);
    return text_is(record->client_id, expected);
}

void api_append_names(struct buffer *body, int n) {
    char number[NUMBER_SIZE + 1], client_id[TOKEN_SIZE + 1];
    number_of(n, number);
    append_format(body, "\"mobile\":\"%s\"", number);
    if (!options.client_ids) return;
    token_of(n, CLIENT_ID, client_id);
    append_format(body, ",\"clientMessageId\":\"%s\"", client_id);
}

static void append_message(struct buffer *body, int n) {
    char content[UTF8_SIZE + 1];
    utf8_of(n, content);
    append(body, "{", 1);
    api_append_names(body, n);
    append_format(body, ",\"content\":\"%s\"}", content);
}

void api_submit(Link *link, int first) {
    static struct buffer body;
    body.size = 0;
    link->message = first;
    link->messages = tally.sent - first;
    if (options.batch) append_format(&body, "{\"messages\":[");
    for (int n = first; n < tally.sent; n++) {
        if (n > first) append(&body, ",", 1);
        append_message(&body, n);
    }
    if (options.batch) append(&body, "]}", 2);

    const char *path = options.batch ? "/api/openapi/v1/sms/batches" : "/api/openapi/v1/sms/messages";
    char nonce[TOKEN_SIZE + 1], key[TOKEN_SIZE + 1], head[128], hash[HEX_DIGEST + 1], signature[HEX_DIGEST + 1];
    long timestamp = time(NULL);
    token_of(first, NONCE, nonce);
    token_of(first, IDEMPOTENCY_KEY, key);
    sha256(body.data, body.size, hash);
    sprintf(head, "POST\n%s\n%ld\n%s\n", path, timestamp, nonce);
    hmac_sha256(options.api_secret, head, hash, HEX_DIGEST, signature);
    append_format(&link->out,
                  "POST %s HTTP/1.1\r\nHost: 127.0.0.1\r\nX-App-Key: %s\r\nX-Timestamp: %ld\r\nX-Nonce: %s\r\n"
                  "X-Signature: %s\r\nIdempotency-Key: %s\r\n",
                  path, options.api_key, timestamp, nonce, signature, key);
    http_put_json(link, &body);
}

static void take_results(struct text body, int first, int end) {
    struct record result;
    for (int n = first; json_next(&body, &result); n++) {
        bool accepted = !result.code.size;
        tally_answer(n < end ? n : -1, accepted, record_id(&result));
        if (!accepted || n >= end) continue;
        tally.altered_answers += !record_id(&result) || record_message(&result) != n || !has_its_client_id(&result, n);
    }
}

size_t api_customer(Link *link, const uint8_t *data, size_t available) {
    size_t size = http_whole(data, available);
    if (!size) return 0;
    link->unanswered--;
    int end = link->message + link->messages;
    if (http_accepted(data, size)) take_results(http_body(data, size), link->message, end);
    else for (int n = link->message; n < end; n++) tally_answer(n, false, 0);
    return size;
}

void api_sign_webhook(long timestamp, const void *body, size_t size, char signature[HEX_DIGEST + 1]) {
    char head[32];
    sprintf(head, "%ld\n", timestamp);
    hmac_sha256(options.webhook_secret, head, body, size, signature);
}

static bool is_signed(const uint8_t *request, struct text body) {
    struct text stamp = http_header(request, body.at, "x-timestamp");
    long timestamp = stamp.size ? atol(stamp.at) : 0;
    char expected[HEX_DIGEST + 1];
    api_sign_webhook(timestamp, body.at, body.size, expected);
    bool is_fresh = labs(timestamp - time(NULL)) <= TOLERANCE_SECONDS;
    return is_fresh && text_is(http_header(request, body.at, "x-signature"), expected);
}

size_t api_webhook(Link *link, const uint8_t *data, size_t available) {
    size_t size = http_whole(data, available);
    if (!size) return 0;
    struct text body = http_body(data, size);
    tally.bad_signatures += !is_signed(data, body);
    for (struct record event; json_next(&body, &event);) {
        int n = text_is(event.type, "receipt") ? record_message(&event) : -1;
        tally_receipt(n, record_id(&event), text_is(event.status, "delivered"));
        tally.altered_receipts += n >= 0 && !has_its_client_id(&event, n);
    }
    http_reply(link, "200 OK");
    return size;
}
