/* An SMPP 3.4 carrier, for Kannel, which does not speak CMPP. */
#include "driver.h"
#include <inttypes.h>

enum { UNBIND = 6, ENQUIRE_LINK = 0x15, UCS2 = 8, KIND_RECEIPT = 4 };

static size_t begin(Link *link, uint32_t command, uint32_t sequence) {
    size_t start = begin_packet(link);
    put_number(link, command, 4);
    put_zeros(link, 4); /* command_status */
    put_number(link, sequence, 4);
    return start;
}

void smpp_put(Link *link, uint32_t command, uint32_t sequence, const void *body, size_t size) {
    size_t start = begin(link, command, sequence);
    put(link, body, size);
    end_packet(link, start);
}

/* submit_sm and deliver_sm share one layout. */
void smpp_put_message(Link *link, uint32_t command, struct short_message message) {
    size_t start = begin(link, command, ++link->sequence);
    put_zeros(link, 3); /* service_type, and the address's type and plan */
    put(link, message.from, strlen(message.from) + 1);
    put_zeros(link, 2);
    put(link, message.to, strlen(message.to) + 1);
    put_number(link, message.kind, 1);
    put_zeros(link, 6); /* protocol, priority, two times, registered_delivery, replace_if_present */
    put_number(link, message.coding, 1);
    put_zeros(link, 1); /* sm_default_msg_id */
    put_number(link, message.size, 1);
    put(link, message.text, message.size);
    end_packet(link, start);
}

struct cursor {
    const uint8_t *at, *end;
};

static const uint8_t *take(struct cursor *cursor, size_t size) {
    if (size > (size_t)(cursor->end - cursor->at)) fail("the gateway sent an SMPP packet that ends too soon");
    return (cursor->at += size) - size;
}

static const char *take_string(struct cursor *cursor) {
    return (const char *)take(cursor, strnlen((const char *)cursor->at, cursor->end - cursor->at) + 1);
}

struct short_message smpp_get_message(const uint8_t *packet, size_t size) {
    struct cursor cursor = {packet + SMPP_HEADER, packet + size};
    struct short_message message;
    take_string(&cursor);
    take(&cursor, 2);
    message.from = take_string(&cursor);
    take(&cursor, 2);
    message.to = take_string(&cursor);
    message.kind = take(&cursor, 3)[0];
    take_string(&cursor);
    take_string(&cursor);
    message.coding = take(&cursor, 4)[2];
    message.size = take(&cursor, 1)[0];
    message.text = take(&cursor, message.size);
    return message;
}

static void write_receipt(Link *link, int n, uint64_t id) {
    char number[NUMBER_SIZE + 1], text[160];
    number_of(n, number);
    size_t size = sprintf(text, "id:%" PRIx64 " sub:001 dlvrd:001 submit date:%.10s done date:%.10s %s", id,
                          options.report_time, options.report_time, "stat:DELIVRD err:000 text:");
    struct short_message receipt = {number, options.sender, KIND_RECEIPT, 0, (uint8_t *)text, size};
    smpp_put_message(link, SMPP_DELIVER, receipt);
}

size_t smpp_carrier(Link *link, const uint8_t *packet, size_t available) {
    size_t size = whole_packet(packet, available, SMPP_HEADER);
    if (!size) return 0;
    uint32_t command = get_number(packet + 4, 4), sequence = get_number(packet + 12, 4);
    if (command == SMPP_BIND) {
        smpp_put(link, command | RESPONSE, sequence, "carrier", sizeof "carrier");
        carrier_login(link);
    } else if (command == SMPP_SUBMIT) {
        struct short_message message = smpp_get_message(packet, size);
        int n = message_to((const uint8_t *)message.to);
        tally_arrival(n, message.text, message.size, message.coding == UCS2);
        uint64_t id = carrier_new_id();
        char id_text[17];
        smpp_put(link, command | RESPONSE, sequence, id_text, sprintf(id_text, "%" PRIx64, id) + 1);
        carrier_owe_receipt(link, write_receipt, n, id);
    } else if (command == ENQUIRE_LINK || command == UNBIND) {
        smpp_put(link, command | RESPONSE, sequence, "", 0);
    }
    return size;
}
