/* Stands in for base/threads.c, which keeps a pool. */
#include "libpack/embedding.h"

#include "base/threads.h"

static _Thread_local const opscope_pack_options *lender;

void lend_threads(const opscope_pack_options *options) {
    lender = options;
}

void run_tasks(size_t count, opscope_task *task, void *argument) {
    const opscope_pack_options *options = lender;
    lender = NULL; /* a caller's parallel_for need not allow nesting */
    if (options && options->parallel_for && count > 1)
        options->parallel_for(options->parallel_context, count, task, argument);
    else
        for (size_t i = 0; i < count; i++)
            task(argument, i);
    lender = options;
}
