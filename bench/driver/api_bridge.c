/* The least that can stand in smsengine's place behind the API, so that its customer can be timed alone.
 * Like bridge.c it shares the driver's one thread, and it signs each webhook there too. Message n gets the id n + 1. */
#include "driver.h"
#include <time.h>

enum { WEBHOOK_LINKS = 16 };
static Link *carrier, *webhooks[WEBHOOK_LINKS];

static void append_record(struct buffer *body, const char *fields, int n) {
    append_format(body, "{%s,\"messageId\":\"%d\",", fields, n + 1);
    api_append_names(body, n);
    append(body, "}", 1);
}

static size_t forward_messages(Link *link, const uint8_t *data, size_t available) {
    static struct buffer answer;
    size_t size = http_whole(data, available);
    if (!size) return 0;
    struct text body = http_body(data, size);
    struct record message;
    answer.size = 0;
    if (options.batch) append_format(&answer, "{\"results\":[");
    for (int count = 0; json_next(&body, &message); count++) {
        int n = record_message(&message);
        cmpp_submit(carrier, n);
        if (count) append(&answer, ",", 1);
        append_record(&answer, "\"status\":\"queued\",\"units\":1,\"amount\":\"0.0450\"", n);
    }
    if (options.batch) append(&answer, "]}", 2);
    append_format(&link->out, "HTTP/1.1 202 Accepted\r\n");
    http_put_json(link, &answer);
    return size;
}

static void post(struct buffer *body) {
    static unsigned turn;
    Link *link = webhooks[turn++ % WEBHOOK_LINKS];
    char signature[HEX_DIGEST + 1];
    long timestamp = time(NULL);
    if (options.batch) append(body, "]}", 2);
    api_sign_webhook(timestamp, body->data, body->size, signature);
    append_format(&link->out, "POST / HTTP/1.1\r\nX-Timestamp: %ld\r\nX-Signature: %s\r\n", timestamp, signature);
    http_put_json(link, body);
    body->size = 0;
}

static size_t forward_receipt(Link *link, const uint8_t *packet, size_t available) {
    static struct buffer body;
    int n;
    size_t size = cmpp_read_receipt(link, packet, available, &n);
    if (n >= 0) {
        if (options.batch) append_format(&body, "%s", body.size ? "," : "{\"type\":\"batch\",\"events\":[");
        append_record(&body, /* of the size of a real event, which is what checking its signature costs */
                      "\"type\":\"receipt\",\"eventId\":\"100000000000000000-1\",\"status\":\"delivered\","
                      "\"stat\":\"DELIVRD\",\"reason\":null,\"units\":1,\"doneAt\":\"2000-01-01T00:00:00.000+08:00\","
                      "\"test\":false",
                      n);
    }
    if (body.size && (!options.batch || !size)) post(&body); /* a batch is all that one read brought */
    return size;
}

void api_bridge_begin(void) {
    listen_on(options.port, forward_messages);
    for (int i = 0; i < WEBHOOK_LINKS; i++) webhooks[i] = dial(options.callback_port, http_skip);
    carrier = cmpp_log_in(options.carrier_port, forward_receipt);
}
