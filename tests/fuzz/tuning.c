/* Stands in for a run. */
#include "tests/fuzz/tuning.h"

#include <math.h>
#include <string.h>

static const target_t *target_of(const architecture_t *arch) {
    for (size_t i = 0;; i++)
        for (const architecture_t *each = target_at(i)->generator->architectures; each->name;
             each++)
            if (each == arch)
                return target_at(i);
}

static status_t remembered_space(const problem_t *subject, size_t batch, search_space_t *out) {
    static struct {
        digest_t key;
        search_space_t space;
    } memory[256];
    const target_t *real = target_of(subject->arch);
    short_name_t name = weights_signature(real->packer, &subject->format, subject->n, subject->k,
                                          &subject->activations);
    name_append(&name, " %s %d %u %u %zu", subject->arch->name, subject->io_type,
                subject->failed_selftests, subject->multiprocessors, batch);
    const digest_t key = digest_of(name.text, strlen(name.text));
    const size_t slot = strtoul(key.hex + sizeof key.hex - 3, NULL, 16);
    search_space_t *known = &memory[slot].space;
    *out = (search_space_t){0};
    if (strcmp(memory[slot].key.hex, key.hex) != 0) {
        search_space_free(known);
        PROMISE(real->generator->search_space(subject, batch, known) == OK);
        memory[slot].key = key;
    }
    TRY(ALLOCATE(out->candidates, known->count));
    for (; out->count < known->count; out->count++)
        out->candidates[out->count] = known->candidates[out->count];
    return OK;
}

const target_t *remembering(const target_t *subject) {
    static target_t targets[TARGET_COUNT];
    static generator_t generators[TARGET_COUNT];
    const opscope_target number = subject->platform->target;
    generators[number] = *subject->generator;
    generators[number].search_space = remembered_space;
    targets[number] = *subject;
    targets[number].generator = &generators[number];
    return &targets[number];
}

tuner_t idle_run(bool is_cuda, toolchain_t *tools) {
    const target_t *subject = remembering(is_cuda ? &cuda_target : &cpu_target);
    return (tuner_t){.target = subject,
                     .arch = target_architecture(subject, is_cuda ? "sm_80" : "portable"),
                     .device = {"device", .threads = !is_cuda, .is_simulated = is_cuda},
                     .tools = tools,
                     .templates = embedded_templates};
}

problem_t fuzzed_problem(const tuner_t *run) {
    problem_t subject = {.n = 8,
                         .k = 64,
                         .io_type = run->target->io_type,
                         .arch = run->arch,
                         .failed_selftests = run->failed_selftests,
                         .multiprocessors = run->device.multiprocessors};
    PROMISE(format_parse("int4-g32", &subject.format) == OK);
    return subject;
}
