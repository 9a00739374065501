/* Kannel's customer: one sendsms request at a time on each kept-alive connection, and a server for the callbacks. */
#include "driver.h"

size_t kannel_customer(Link *link, const uint8_t *data, size_t available) {
    size_t size = http_whole(data, available);
    if (!size) return 0;
    link->unanswered--;
    tally_answer(link->message, http_accepted(data, size), 0);
    return size;
}

void kannel_submit(Link *link, int n) {
    static const char HEX[] = "0123456789ABCDEF";
    char number[NUMBER_SIZE + 1], request[512];
    uint8_t text[TEXT_SIZE];
    number_of(n, number);
    text_of(n, text);
    /* The callback is /NUMBER/%d, where Kannel puts the status. The mask asks for the final one only. */
    put(link, request,
        sprintf(request,
                "GET /cgi-bin/sendsms?username=%.32s&password=%.32s&from=%.21s&to=%s&coding=2&dlr-mask=3"
                "&dlr-url=http://127.0.0.1:%d/%s/%%25d&text=",
                options.account, options.password, options.sender, number, options.callback_port, number));
    for (int i = 0; i < TEXT_SIZE; i++) put(link, (char[]){'%', HEX[text[i] >> 4], HEX[text[i] & 15]}, 3);
    append_format(&link->out, " HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n");
    link->message = n;
}

size_t kannel_callback(Link *link, const uint8_t *data, size_t available) {
    enum { NUMBER_AT = sizeof "GET /" - 1, STATUS_AT = NUMBER_AT + NUMBER_SIZE };
    size_t size = http_whole(data, available);
    if (!size) return 0;
    if (size < STATUS_AT + 3) fail("the gateway sent a callback that names no number");
    uint8_t number[NUMBER_SIZE + 1] = {0};
    memcpy(number, data + NUMBER_AT, NUMBER_SIZE);
    tally_receipt(message_to(number), 0, !memcmp(data + STATUS_AT, "/1 ", 3));
    http_reply(link, "200 OK");
    return size;
}
