/* The carrier's side in either protocol: it accepts any login and any message, and holds receipts if asked to. */
#include "driver.h"
#include <math.h>

struct held {
    double due;
    Link *link;
    ReceiptWriter *write;
    int n;
    uint64_t id;
};

int carrier_links;
static struct held *heap; /* each is due no later than the two at twice its place, counting from 1 */
static size_t held;

void carrier_login(Link *link) {
    link->vital = true;
    carrier_links++;
}

uint64_t carrier_new_id(void) {
    static uint64_t id = 0xc000000000000000; /* a December id, which overflows a signed column */
    return ++id;
}

void carrier_owe_receipt(Link *link, ReceiptWriter *write, int n, uint64_t id) {
    static size_t capacity;
    if (n < 0) return;
    if (++held >= capacity && !(heap = realloc(heap, (capacity = 2 * held) * sizeof *heap))) fail("out of memory");
    struct held receipt = {now() + mix_receipt_delay(n), link, write, n, id};
    size_t place = held;
    for (; place > 1 && receipt.due < heap[place / 2].due; place /= 2) heap[place] = heap[place / 2];
    heap[place] = receipt;
}

static struct held take_first(void) {
    struct held first = heap[1], last = heap[held--];
    size_t place = 1;
    for (size_t next; (next = 2 * place) <= held; place = next) {
        next += next < held && heap[next + 1].due < heap[next].due;
        if (last.due <= heap[next].due) break;
        heap[place] = heap[next];
    }
    heap[place] = last;
    return first;
}

/* Sends the receipts that are due, and returns when the next one will be. Waking for each would take half a core. */
double carrier_send_receipts(void) {
    for (double time = now(); held && heap[1].due <= time;) {
        struct held receipt = take_first();
        receipt.write(receipt.link, receipt.n, receipt.id);
    }
    return held ? heap[1].due + (options.receipt_spread ? 0.002 : 0) : INFINITY;
}
