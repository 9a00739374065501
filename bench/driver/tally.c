/* Follows each message round the loop, and counts every way in which the loop can go wrong. */
#include "driver.h"

struct message {
    double scheduled;
    uint64_t id; /* from the gateway's answer; the receipt must carry the same */
    bool answered, accepted, arrived, receipted;
};

struct tally tally;
static struct message *messages;
static float *latencies; /* seconds to each answer */
static double last_receipt;
static int stray_answers, foreign_messages, repeated_messages, altered_messages;
static int stray_receipts, repeated_receipts, failure_receipts;

void tally_begin(void) {
    messages = calloc(options.count, sizeof *messages);
    latencies = calloc(options.count, sizeof *latencies);
    if (!messages || !latencies) fail("out of memory");
}

int tally_send(double scheduled) {
    tally.last_progress = now();
    messages[tally.sent].scheduled = scheduled;
    return tally.sent++;
}

void tally_answer(int64_t n, bool accepted, uint64_t id) {
    if (n < 0 || n >= tally.sent || messages[n].answered) {
        stray_answers++;
        return;
    }
    struct message *message = &messages[n];
    message->answered = true;
    message->accepted = accepted;
    stray_receipts += message->receipted && (!accepted || message->id != id); /* one that overtook this answer */
    message->id = id;
    tally.last_progress = now();
    latencies[tally.accepted + tally.refused] = tally.last_progress - message->scheduled;
    if (accepted) tally.accepted++;
    else tally.refused++;
}

void tally_arrival(int n, const uint8_t *text, size_t size, bool ucs2) {
    if (n < 0) {
        foreign_messages++;
        return;
    }
    uint8_t expected[TEXT_SIZE];
    text_of(n, expected);
    altered_messages += !ucs2 || size != TEXT_SIZE || memcmp(text, expected, TEXT_SIZE);
    repeated_messages += messages[n].arrived;
    messages[n].arrived = true;
}

void tally_receipt(int n, uint64_t id, bool delivered) {
    /* Over HTTP a receipt has its own connection and may overtake the answer. In CMPP that fails the test of the id. */
    if (n >= 0 && !messages[n].answered && !messages[n].receipted && tally.receipts_may_overtake) messages[n].id = id;
    if (n < 0 || messages[n].id != id || (messages[n].answered && !messages[n].accepted)) {
        stray_receipts++;
    } else if (messages[n].receipted) {
        repeated_receipts++;
    } else {
        messages[n].receipted = true;
        failure_receipts += !delivered;
        tally.receipts++;
        tally.last_progress = last_receipt = now();
    }
}

static int ascending(const void *left, const void *right) {
    float a = *(const float *)left, b = *(const float *)right;
    return (a > b) - (a < b);
}

/* Prints the figures as JSON, and returns whether the run was free of faults. */
bool tally_report(double started, double cpu_seconds) {
    int answers = tally.accepted + tally.refused, lost_messages = 0, lost_receipts = 0;
    for (struct message *message = messages; message < messages + tally.sent; message++) {
        lost_messages += message->accepted && !message->arrived;
        lost_receipts += message->accepted && !message->receipted;
    }
    qsort(latencies, answers, sizeof *latencies, ascending);
    printf("{\"sent\": %d, \"receipts\": %d, \"seconds\": %.6f, \"cpu_seconds\": %.6f, ", tally.sent, tally.receipts,
           (tally.receipts ? last_receipt : now()) - started, cpu_seconds);
    printf("\"p50_ms\": %.3f, \"p99_ms\": %.3f, \"faults\": {", 1e3 * latencies[answers / 2],
           1e3 * latencies[(int)(answers * 0.99)]);
    const struct {
        const char *name;
        int count;
    } faults[] = {
        {"unanswered", tally.sent - answers},
        {"refused", tally.refused},
        {"stray_answers", stray_answers},
        {"altered_answers", tally.altered_answers},
        {"lost_messages", lost_messages},
        {"repeated_messages", repeated_messages},
        {"altered_messages", altered_messages},
        {"foreign_messages", foreign_messages},
        {"lost_receipts", lost_receipts},
        {"repeated_receipts", repeated_receipts},
        {"stray_receipts", stray_receipts},
        {"failure_receipts", failure_receipts},
        {"altered_receipts", tally.altered_receipts},
        {"bad_signatures", tally.bad_signatures},
        {"broken_links", tally.broken_links},
    };
    int found = 0;
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        if (faults[i].count) printf("%s\"%s\": %d", found++ ? ", " : "", faults[i].name, faults[i].count);
    puts("}}");
    return !found;
}
