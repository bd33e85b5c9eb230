/* Lists the unit tests, or runs those that match a pattern. */
#include <stdio.h>
#include <string.h>

#include "tests/support/unit.h"

int main(int argc, char **argv) {
    const struct CMUnitTest *const lists[] = {
        format_tests,           cuda_space_tests, kernel_tests,     launch_tests,
        available_format_tests, pool_tests,       schedule_tests,   search_tests,
        baseline_tests,         glob_tests,       inexact_sum_tests};
    const bool only_list = argc > 1 && strcmp(argv[1], "--list") == 0;
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    int failures = 0;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        size_t count = 0;
        for (; lists[i][count].name; count++)
            if (only_list)
                puts(lists[i][count].name);
        if (!only_list)
            failures += _cmocka_run_group_tests("unit", lists[i], count, NULL, NULL);
    }
    return failures != 0;
}
