/* What the unit tests share. Each file exports one list of cases. */
#ifndef TESTS_SUPPORT_UNIT_H
#define TESTS_SUPPORT_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/random.h"
#include "weights/formats/activations.h"

#define assert_ok(call)                        \
    do {                                       \
        if ((call) != OK)                      \
            fail_msg("%s", failure_message()); \
    } while (0)

/* Each ends with a case that has no name. */
extern const struct CMUnitTest format_tests[], cuda_space_tests[], kernel_tests[], launch_tests[],
    available_format_tests[], pool_tests[], schedule_tests[], search_tests[], baseline_tests[],
    glob_tests[], inexact_sum_tests[];

/* For a reason that starts with "absent hardware: " or "absent data: ", if CI is to allow it. */
#define skip_because(reason)                    \
    do {                                        \
        print_message("skipped: %s\n", reason); \
        skip();                                 \
    } while (0)

/* Whether a long sweep takes this item: one in `stride`, which OPSCOPE_TEST_SEED rotates, or each
 * under OPSCOPE_TEST_ALL. */
bool is_sampled(size_t item, size_t stride);

format_t format_named(const char *storage_name);

#endif
