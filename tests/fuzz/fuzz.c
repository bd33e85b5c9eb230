/* libFuzzer's way in, with a watchdog. libFuzzer's own goes by the wall clock, and so takes a busy
 * machine for a hang. */
#include "tests/fuzz/fuzz.h"

#include <sanitizer/common_interface_defs.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

enum { MAX_CPU_SECONDS = 10 };

/* Standard error is closed to the parsers' warnings, and only the sanitizers' log stays open. */
void break_promise(const char *file, int line, const char *condition) {
    char text[512];
    snprintf(text, sizeof text, "%s:%d: it is not so that %s", file, line, condition);
    __sanitizer_report_error_summary(text);
    abort();
}

static void report_hang(int number) {
    (void)number;
    __sanitizer_report_error_summary("this input hangs");
    abort();
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc;
    (void)argv;
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = report_hang}, NULL);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = MAX_CPU_SECONDS}, NULL);
    fuzz(bytes, size);
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);
    return 0;
}
