/* HTTP/1.1 on kept-alive connections, as far as Kannel and smsengine need it: every body has a Content-Length. */
#include "driver.h"
#include <strings.h>

Link *http_connect(Reader *read) {
    Link *link = dial(options.port, read);
    link->logged_in = true; /* each request carries its own proof */
    return link;
}

/* All that follows the headers. It is at NULL until they are complete. */
struct text http_body(const uint8_t *data, size_t size) {
    const char *end = memmem(data, size, "\r\n\r\n", 4);
    return end ? (struct text){end + 4, (const char *)data + size - end - 4} : (struct text){0};
}

struct text http_header(const uint8_t *data, const char *body, const char *name) {
    size_t size = strlen(name);
    for (const char *line = (const char *)data; (line = memchr(line, '\n', body - line)) && ++line + size < body;) {
        if (line[size] != ':' || strncasecmp(line, name, size)) continue;
        const char *value = line + size + 1 + strspn(line + size + 1, " ");
        return (struct text){value, strcspn(value, "\r")};
    }
    return (struct text){0};
}

/* The size of the request or response at the start of `data`, or 0 if it is not all there yet. */
size_t http_whole(const uint8_t *data, size_t size) {
    struct text body = http_body(data, size);
    if (!body.at) return 0;
    struct text header = http_header(data, body.at, "content-length");
    size_t length = header.size ? strtoul(header.at, NULL, 10) : 0;
    return length <= body.size ? size - body.size + length : 0;
}

bool http_accepted(const uint8_t *response, size_t size) { return size > 12 && !memcmp(response, "HTTP/1.1 202", 12); }

void http_put_json(Link *link, const struct buffer *body) {
    append_format(&link->out, "Content-Type: application/json\r\nContent-Length: %zu\r\n\r\n", body->size);
    put(link, body->data, body->size);
}

void http_reply(Link *link, const char *status) {
    append_format(&link->out, "HTTP/1.1 %s\r\nContent-Length: 0\r\n\r\n", status);
}

size_t http_skip(Link *link, const uint8_t *data, size_t available) {
    (void)link;
    return http_whole(data, available);
}
