/* The load driver's carrier alone, for messages that enter by a task: it expects each of the first `count` once.
 * Standard output gets the time and the arrivals so far, twenty times a second. Once standard input is closed, it gets
 * the driver's figures. Link it with the driver's other files and --wrap=tally_arrival. */
#define main driver_main
#include "driver/main.c"
#undef main

static int arrivals;

void __real_tally_arrival(int n, const uint8_t *text, size_t size, bool ucs2);

void __wrap_tally_arrival(int n, const uint8_t *text, size_t size, bool ucs2) {
    arrivals++;
    __real_tally_arrival(n, text, size, ucs2);
}

int main(int count, char **arguments) {
    if (count != 3) fail("run this through bench/tasks.py");
    setvbuf(stdout, NULL, _IOLBF, 0);
    options = (struct options){.carrier_port = atoi(arguments[1]), .count = atoi(arguments[2]), .sender = "10690001",
                               .report_time = "2701010000"};
    tally_begin();
    while (tally.sent < options.count) {
        int n = tally_send(now());
        tally_answer(n, true, 0);
        tally_receipt(n, 0, true); /* no customer waits for one */
    }
    listen_on(options.carrier_port, cmpp_carrier);
    while (!told_to_start()) {
        for (double end = now() + 0.05; now() < end;) turn(end);
        printf("%.3f %d\n", now(), arrivals);
    }
    return tally_report(0, 0) ? 0 : 1;
}
