/* A mixed workload over CMPP: many applications with texts of their own, long messages, failures and silences.
 * Each part is a message to the tally. All parts of a long one go to the number of the first. */
#include "driver.h"
#include <math.h>

enum { WHOLE = 140, PIECE = 134, UDH_SIZE = 6, MOST_PARTS = 3 };

/* The file that bench/mix/world.py writes has one of these for each connection. */
enum { TEXTS = 20 };
static struct application {
    uint8_t login[CONNECT_SIZE];
    struct {
        uint8_t size[2], units[MOST_PARTS * PIECE];
    } texts[TEXTS];
} *applications;
static double *busier; /* the share of the messages that each application and those before it send */
static struct part {
    uint16_t application, place; /* its place in its message, from 0 */
} *parts;

/* Chance, but the same whenever it is asked about the same message. */
enum question { TEXT, FATE, DELAY };
static double chance(int first, enum question question) {
    uint64_t bits = (4ull * first + question + 1) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
    bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
    return (bits >> 11) / (double)(1ull << 53);
}

void mix_begin(void) {
    size_t count = options.connections;
    applications = calloc(count, sizeof *applications);
    busier = calloc(count, sizeof *busier);
    parts = calloc(options.count + MOST_PARTS, sizeof *parts);
    if (!applications || !busier || !parts) fail("out of memory");
    FILE *file = fopen(options.mix, "rb");
    if (!file || fread(applications, sizeof *applications, count, file) != count) fail("cannot read %s", options.mix);
    fclose(file);
    double sum = 0;
    for (size_t i = 0; i < count; i++) busier[i] = sum += pow(i + 1, -options.skew);
    for (size_t i = 0; i < count; i++) busier[i] /= sum;
}

const uint8_t *mix_login(int application) { return applications[application].login; }

int mix_draw_application(void) {
    double drawn = drand48();
    int low = 0, high = options.connections - 1;
    while (low < high) {
        int middle = (low + high) / 2;
        if (busier[middle] < drawn) low = middle + 1;
        else high = middle;
    }
    return low;
}

/* The size of the message's text, and the text itself if there is a place for it. */
static size_t whole_text(int first, uint8_t *units) {
    int text = chance(first, TEXT) * TEXTS;
    const struct application *application = &applications[parts[first].application];
    size_t size = get_number(application->texts[text].size, 2);
    if (units) set_code(first, memcpy(units, application->texts[text].units, size));
    return size;
}

static int parts_of(size_t size) { return size <= WHOLE ? 1 : (size + PIECE - 1) / PIECE; }

int mix_parts(int first) { return parts ? parts_of(whole_text(first, NULL)) : 1; }

void mix_note(int n, int application, int place) { parts[n] = (struct part){application, place}; }

int mix_place(int n) { return parts ? parts[n].place : 0; }

size_t mix_content(int n, uint8_t content[MAX_CONTENT]) {
    if (!parts) {
        text_of(n, content);
        return TEXT_SIZE;
    }
    uint8_t units[MOST_PARTS * PIECE];
    size_t place = parts[n].place, size = whole_text(n - place, units);
    if (size <= WHOLE) {
        memcpy(content, units, size);
        return size;
    }
    memcpy(content, (uint8_t[]){5, 0, 3, n - place, parts_of(size), place + 1}, UDH_SIZE);
    size = fmin(size - place * PIECE, PIECE);
    memcpy(content + UDH_SIZE, units + place * PIECE, size);
    return UDH_SIZE + size;
}

bool mix_fails_over(int n) { return options.failing && chance(n - mix_place(n), FATE) < options.failing; }

bool mix_is_silent(int n) { return options.silent && chance(n - mix_place(n), FATE) >= 1 - options.silent; }

/* A message that fails over waits twice, so each wait is half as long. */
double mix_receipt_delay(int n) {
    if (!options.receipt_spread) return options.receipt_delay;
    double spread = options.receipt_spread * chance(n - mix_place(n), DELAY);
    return options.receipt_delay + (mix_fails_over(n) ? spread / 2 : spread);
}
