/* A tuner with no compiler and no worker, for the targets that read what one stored. seeds.py tunes
 * the same problem. */
#ifndef TESTS_FUZZ_TUNING_H
#define TESTS_FUZZ_TUNING_H

#include "tests/fuzz/support.h"
#include "tuner/search/tuner.h"

enum { FUZZED_BATCH = 4 };

/* On a portable CPU, or on a simulated sm_80. */
tuner_t idle_tuner(bool is_cuda, toolchain_t *tools);
problem_t fuzzed_problem(const tuner_t *tuner);

/* The same target, but that it remembers its latest search spaces. Making one takes ten times as
 * long as all else that an input does. */
const target_t *memoizing_target(const target_t *target);

#endif
