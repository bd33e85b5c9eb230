/* Stands in for a tuner. */
#include "tests/fuzz/tuning.h"

#include <math.h>
#include <string.h>

static const target_t *target_of(const architecture_t *arch) {
    for (size_t i = 0;; i++)
        for (const architecture_t *candidate_arch = target_at(i)->generator->architectures;
             candidate_arch->name; candidate_arch++)
            if (candidate_arch == arch)
                return target_at(i);
}

static status_t memoized_space(const problem_t *problem, size_t batch, search_space_t *out) {
    static struct {
        digest_t key;
        search_space_t space;
    } memory[256];
    const target_t *real = target_of(problem->arch);
    short_name_t name = weights_signature(real->packer, &problem->format, problem->n, problem->k,
                                          &problem->activations);
    name_append(&name, " %s %d %u %u %zu", problem->arch->name, problem->io_type,
                problem->failed_selftests, problem->multiprocessors, batch);
    const digest_t key = digest_of(name.text, strlen(name.text));
    const size_t slot = strtoul(key.hex + sizeof key.hex - 3, NULL, 16);
    search_space_t *known = &memory[slot].space;
    *out = (search_space_t){0};
    if (strcmp(memory[slot].key.hex, key.hex) != 0) {
        search_space_free(known);
        PROMISE(real->generator->search_space(problem, batch, known) == OK);
        memory[slot].key = key;
    }
    TRY(ALLOCATE(out->candidates, known->count));
    for (; out->count < known->count; out->count++)
        out->candidates[out->count] = known->candidates[out->count];
    return OK;
}

const target_t *memoizing_target(const target_t *target) {
    static target_t targets[TARGET_COUNT];
    static generator_t generators[TARGET_COUNT];
    const opscope_target number = target->platform->target;
    generators[number] = *target->generator;
    generators[number].search_space = memoized_space;
    targets[number] = *target;
    targets[number].generator = &generators[number];
    return &targets[number];
}

tuner_t idle_tuner(bool is_cuda, toolchain_t *tools) {
    const target_t *target = memoizing_target(is_cuda ? &cuda_target : &cpu_target);
    return (tuner_t){.target = target,
                     .arch = target_architecture(target, is_cuda ? "sm_80" : "portable"),
                     .device = {"device", .threads = !is_cuda, .is_simulated = is_cuda},
                     .tools = tools,
                     .templates = embedded_templates};
}

problem_t fuzzed_problem(const tuner_t *tuner) {
    problem_t problem = {.n = 8,
                         .k = 64,
                         .io_type = tuner->target->io_type,
                         .arch = tuner->arch,
                         .failed_selftests = tuner->failed_selftests,
                         .multiprocessors = tuner->device.multiprocessors};
    PROMISE(format_parse("int4-g32", &problem.format) == OK);
    return problem;
}
