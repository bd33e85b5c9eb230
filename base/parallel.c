/* Parallel loops that can fail. */
#include "base/parallel.h"

#include <stdatomic.h>
#include <stdio.h>

#include "base/threads.h"

typedef struct {
    size_t count, grain;
    parallel_body_t *body;
    void *context;
    atomic_int outcome;
    char *message;
} loop_t;

static void run_range(void *argument, size_t index) {
    loop_t *work = argument;
    if (atomic_load(&work->outcome) != OK)
        return;
    const size_t first = index * work->grain;
    const status_t result =
        work->body(work->context, first, min_size(first + work->grain, work->count));
    int none = OK;
    if (result != OK && atomic_compare_exchange_strong(&work->outcome, &none, (int)result))
        snprintf(work->message, MESSAGE_SIZE, "%s", failure_message());
}

status_t parallel_ranges(size_t count, size_t grain, parallel_body_t *body, void *context) {
    char message[MESSAGE_SIZE];
    loop_t work = {count, grain, body, context, OK, message};
    run_tasks(divide_up(count, grain), run_range, &work);
    const status_t result = (status_t)atomic_load(&work.outcome);
    return result == OK ? OK : FAIL(result, "%s", message);
}
