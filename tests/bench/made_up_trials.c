/* made-up-trials ARCH WEIGHT...: prints searches as opscope-gen reports them, with the times that
 * the cost model gives under those weights. Terms past the last weight take them again in turn. */
#include <stdio.h>

#include "base/json.h"
#include "device/target.h"
#include "gen/cuda/cost_model.h"

enum { STRIDE = 3 }; /* through a space, which is sorted by cost */

static status_t add_search(const problem_t *problem, size_t batch, const double *weights,
                           json_t *searches) {
    SCOPED(search_space_free) search_space_t space = {0};
    TRY(cuda_search_space(problem, batch, &space));
    json_t *candidates = json_array();
    for (size_t i = 0; i < space.count; i += STRIDE) {
        cuda_kernel_t kernels[MAX_PARTS];
        double terms[COST_TERM_COUNT];
        cuda_kernels(problem, &space.candidates[i], kernels);
        if (cuda_cost_terms(&kernels[0], batch, terms))
            json_array_append_new(candidates, json_pack("{s:s, s:f}", "kernel",
                                                        space.candidates[i].name, "microseconds",
                                                        1e6 * cuda_weighted_cost(terms, weights)));
    }
    json_array_append_new(
        searches, json_pack("{s:s, s:s, s:I, s:I, s:s, s:I, s:s, s:o}", "arch", problem->arch->name,
                            "storage", format_storage_name(&problem->format).text, "rows",
                            (json_int_t)problem->n, "cols", (json_int_t)problem->k, "activations",
                            "float", "batch", (json_int_t)batch, "kernel", space.candidates[0].name,
                            "candidates", candidates));
    return OK;
}

static status_t print_searches(const char *arch, const double *weights) {
    static const size_t batches[] = {1, 16, 512}, sides[] = {1024, 8192};
    json_auto_t *searches = json_array();
    problem_t problem = {.io_type = OPSCOPE_F16, .arch = target_architecture(&cuda_target, arch)};
    TRY(format_parse_storage("int4-g128", &problem.format));
    TRY(activations_parse("float", &problem.activations));
    for (size_t i = 0; i < COUNT_OF(sides) * COUNT_OF(batches); i++) {
        problem.n = problem.k = sides[i / COUNT_OF(batches)];
        TRY(add_search(&problem, batches[i % COUNT_OF(batches)], weights, searches));
    }
    return json_dumpf(searches, stdout, 0) == 0 ? OK : SYSTEM_ERROR;
}

int main(int argc, char **argv) {
    if (argc < 3)
        return BAD_INPUT;
    double weights[COST_TERM_COUNT];
    for (int i = 0; i < COST_TERM_COUNT; i++)
        weights[i] = strtod(argv[2 + i % (argc - 2)], NULL);
    return (int)print_searches(argv[1], weights);
}
