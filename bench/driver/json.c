/* Reads the API's bodies, in which each message is an object with no other inside it. */
#include "driver.h"

bool text_is(struct text text, const char *expected) {
    return text.size == strlen(expected) && (!text.size || !memcmp(text.at, expected, text.size));
}

static struct text *field(struct record *record, struct text name) {
    if (text_is(name, "messageId")) return &record->id;
    if (text_is(name, "clientMessageId")) return &record->client_id;
    if (text_is(name, "mobile")) return &record->mobile;
    if (text_is(name, "status")) return &record->status;
    if (text_is(name, "type")) return &record->type;
    return text_is(name, "code") ? &record->code : NULL;
}

bool json_next(struct text *json, struct record *record) {
    const char *end = json->at + json->size;
    struct text name = {0};
    bool inside = false, is_value = false;
    for (const char *at = json->at; at < end; at++) {
        if (*at == '"') {
            const char *start = ++at;
            while (at < end && *at != '"') at += *at == '\\' ? 2 : 1;
            if (at >= end) break;
            struct text *place = is_value ? field(record, name) : &name;
            if (place) *place = (struct text){start, at - start};
        } else if (*at == '{') {
            *record = (struct record){0};
            inside = true;
            is_value = false;
        } else if (*at == ':' || *at == ',') {
            is_value = *at == ':';
        } else if (*at == '}' && inside) {
            *json = (struct text){at + 1, end - at - 1};
            return true;
        }
    }
    return false;
}

/* A string in a record is followed by its closing quote, at which the digits stop. */
uint64_t record_id(const struct record *record) { return record->id.size ? strtoull(record->id.at, NULL, 10) : 0; }

int record_message(const struct record *record) {
    uint8_t number[NUMBER_SIZE + 1] = {0};
    if (record->mobile.size == NUMBER_SIZE) memcpy(number, record->mobile.at, NUMBER_SIZE);
    return message_to(number);
}
