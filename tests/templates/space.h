/* The pairwise cover of problems, on the best architecture that runs here and the portable one. */
#ifndef TESTS_TEMPLATES_SPACE_H
#define TESTS_TEMPLATES_SPACE_H

#include "runtime/cpu.h"
#include "tuner/verify/pairwise.h"

static inline size_t pairwise_problems(problem_t out[MAX_PAIRWISE_PROBLEMS]) {
    const architecture_t *ends[2] = {0};
    for (const architecture_t *arch = cpu_generator.architectures; arch->name; arch++) {
        if (!ends[0] && !(arch->features & ~opscope_cpu_features()))
            ends[0] = arch;
        ends[1] = arch;
    }
    return pairwise_cover(ends, out);
}

#endif
