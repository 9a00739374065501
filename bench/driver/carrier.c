/* The carrier's side in either protocol: it accepts any login, delivers everything, and holds receipts if asked to. */
#include "driver.h"
#include <math.h>

struct held {
    double due;
    Link *link;
    ReceiptWriter *write;
    int n;
    uint64_t id;
    struct held *next;
};

int carrier_links;
static struct held *first, *last;

void carrier_login(Link *link) {
    link->vital = true;
    carrier_links++;
}

uint64_t carrier_new_id(void) {
    static uint64_t id = 0xc000000000000000; /* a December id, which overflows a signed column */
    return ++id;
}

void carrier_owe_receipt(Link *link, ReceiptWriter *write, int n, uint64_t id) {
    if (n < 0) return;
    struct held *receipt = malloc(sizeof *receipt);
    if (!receipt) fail("out of memory");
    *receipt = (struct held){now() + options.receipt_delay, link, write, n, id, NULL};
    if (first) last->next = receipt;
    else first = receipt;
    last = receipt;
}

/* Sends the receipts that are due, and returns when the next one will be. */
double carrier_send_receipts(void) {
    for (double time = now(); first && first->due <= time;) {
        struct held *receipt = first;
        first = receipt->next;
        receipt->write(receipt->link, receipt->n, receipt->id);
        free(receipt);
    }
    return first ? first->due : INFINITY;
}
