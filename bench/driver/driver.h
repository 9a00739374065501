/* The load driver: a customer and a carrier in one process, on 127.0.0.1 only, with the gateway between them.
 * It is written in C so that it leaves the cores to the gateway. bench/load.py compiles and runs it. */
#pragma once
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* main.c: the options, which bench/load.py explains, and the course of a run. */
struct options {
    const char *protocol, *login, *account, *password, *sender, *report_time;
    int port, carrier_port, callback_port, connections, window, links, count, bridge;
    double seconds, rate, receipt_delay, idle, linger, timeout;
};
extern struct options options;
double now(void);
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* net.c: buffered connections. What is put on a link leaves in one write when the loop next turns. */
typedef struct link Link;
/* Handles the packet at the start of `data` and returns its size, or 0 if it is not all there yet. */
typedef size_t Reader(Link *link, const uint8_t *data, size_t size);
struct buffer {
    uint8_t *data;
    size_t size, capacity;
};
struct link {
    int fd; /* -1 once closed */
    Reader *read;
    struct buffer in, out;
    bool listening, blocked, logged_in;
    bool vital;        /* losing it spoils the run */
    bool cmpp3;        /* the login chose the 3.0 layouts */
    int unanswered;    /* submits in the window */
    int message;       /* HTTP: the message that the next response is about */
    uint32_t sequence; /* of the last request that a carrier sent */
    Link *next;
};
void listen_on(int port, Reader *read);
Link *dial(int port, Reader *read);
void exchange(double wait_seconds);
void put(Link *link, const void *data, size_t size);
void put_zeros(Link *link, size_t size);
void put_number(Link *link, uint64_t value, size_t size);
void put_padded(Link *link, const char *text, size_t size);
uint64_t get_number(const uint8_t *data, size_t size);
/* CMPP and SMPP packets both open with their own length. */
size_t begin_packet(Link *link);
void end_packet(Link *link, size_t start);
size_t whole_packet(const uint8_t *data, size_t size, size_t header_size);

/* message.c: message n has its own number and text, so either end can tell which one it holds. */
enum { NUMBER_SIZE = 11, TEXT_SIZE = 52 };
void number_of(int n, char number[NUMBER_SIZE + 1]);
void text_of(int n, uint8_t text[TEXT_SIZE]);
int message_to(const uint8_t *number); /* -1 if no message sent so far has that number */

/* tally.c: what happened to every message. */
struct tally {
    int sent, accepted, refused, receipts, broken_links;
    double last_progress;
};
extern struct tally tally;
void tally_begin(void);
int tally_send(double scheduled);
void tally_answer(int64_t n, bool accepted, uint64_t id);
void tally_arrival(int n, const uint8_t *text, size_t size, bool ucs2);
void tally_receipt(int n, uint64_t id, bool delivered);
bool tally_report(double started, double cpu_seconds);

/* carrier.c: what the carrier does in either protocol. */
typedef void ReceiptWriter(Link *link, int n, uint64_t id);
extern int carrier_links;
void carrier_login(Link *link);
uint64_t carrier_new_id(void);
void carrier_owe_receipt(Link *link, ReceiptWriter *write, int n, uint64_t id);
double carrier_send_receipts(void);

/* cmpp.c */
Link *cmpp_connect(void);
void cmpp_submit(Link *link, int n);
Reader cmpp_carrier;

/* http.c */
Link *http_connect(void);
void http_submit(Link *link, int n);
size_t http_whole(const uint8_t *data, size_t size);
void http_reply(Link *link, const char *status);
Reader http_callback;

/* smpp.c */
enum { SMPP_HEADER = 16, SMPP_SUBMIT = 4, SMPP_DELIVER = 5, SMPP_BIND = 9 };
#define RESPONSE 0x80000000u /* the bit that marks one, in CMPP too */
struct short_message {
    const char *from, *to;
    uint8_t kind, coding;
    const uint8_t *text;
    size_t size;
};
void smpp_put(Link *link, uint32_t command, uint32_t sequence, const void *body, size_t size);
void smpp_put_message(Link *link, uint32_t command, struct short_message message);
struct short_message smpp_get_message(const uint8_t *packet, size_t size);
Reader smpp_carrier;

/* bridge.c */
void bridge_begin(void);
