/* Our kernels beside their peers. */
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "bench/lineup.h"
#include "bench/study.h"
#include "runtime/cpu.h"
#include "tuner/job/job.h"

enum { LIMITS = 3 };

typedef struct {
    const study_options *options;
    const device *gpu; /* while Vulkan is being timed */
    weight_shelf shelf;
} benchmark;

static void benchmark_free(benchmark *state) {
    shelf_free(&state->shelf);
}

/* A peer or a limit that is not to be had leaves its entry empty. */
static status optional(status outcome) {
    static char last[MESSAGE_SIZE];
    if (outcome != UNAVAILABLE)
        return outcome;
    if (strcmp(last, failure_message()) != 0)
        log_warning("%s", failure_message());
    snprintf(last, sizeof last, "%s", failure_message());
    return OK;
}

static status open_cpu_pair(const our_request *request, const char *ggml_type, entry *ours,
                            entry *peer) {
    TRY(open_ours(request, &ours->side));
    return optional(ggml_type ? open_ggml(ggml_type, peer->weights, NULL, &peer->side)
                              : open_openblas(peer->weights, &peer->side));
}

static status open_gpu_pair(const our_request *request, const char *ggml_type, const device *gpu,
                            entry *ours, entry *peer) {
    TRY(open_ours_on_gpu(request, false, &ours->side));
    TRY(optional(open_ggml(ggml_type, peer->weights, gpu, &peer->side)));
    return peer->side.call ? OK : open_ours_on_gpu(request, true, &peer->side);
}

/* The CPU's limits come first, then each of our sides followed by its peer. */
static status assemble(benchmark *state, size_t threads, lineup *all) {
    all->count = LIMITS;
    if (!state->gpu) {
        TRY(open_read_bandwidth(&all->entries[0].side));
        TRY(optional(open_arithmetic_peak(true, &all->entries[1].side)));
        TRY(optional(open_arithmetic_peak(false, &all->entries[2].side)));
    }
    for (const pairing *each = pairings; each->format; each++) {
        if (!is_wanted(state->options, each, state->gpu))
            continue;
        entry *ours = &all->entries[all->count++], *peer = &all->entries[all->count++];
        const sample_weights *weights;
        TRY(shelf_take(&state->shelf, each->kind, &weights));
        ours->weights = peer->weights = &weights->values;
        our_request request =
            cpu_request(state->options, each, weights, &state->options->batches, threads);
        if (state->gpu) {
            request.target = "vulkan";
            request.device = state->gpu->number;
        }
        const char *type = each->ggml_type;
        TRY(state->gpu ? open_gpu_pair(&request, type, state->gpu, ours, peer)
                       : open_cpu_pair(&request, type, ours, peer));
    }
    return OK;
}

static void print_table(const benchmark *state, const lineup *all, size_t m, size_t threads) {
    const double operations =
        2 * (double)m * (double)state->shelf.shape.rows * (double)state->shelf.shape.cols;
    printf("\nM = %zu", m);
    if (!state->gpu)
        printf(", threads = %zu. Limits:", threads);
    for (const entry *limit = all->entries; limit < all->entries + LIMITS; limit++)
        if (limit->side.call)
            printf("%s %.1f %s", limit == all->entries ? "" : ",",
                   (double)limit->side.weight_bytes / limit->seconds / 1e9, limit->side.name.text);
    printf(".\n\n| ours | ms | GOP/s | GB/s | error | peer | ms | error | speed-up "
           "|\n|---|--:|--:|--:|--:|---|--:|--:|--:|\n");
    for (const entry *ours = all->entries + LIMITS; ours < all->entries + all->count; ours += 2) {
        const entry *peer = ours + 1;
        printf("| %-19s | %8.3f | %6.1f | %4.1f | %7.2g ", ours->side.name.text,
               1e3 * ours->seconds, operations / ours->seconds / 1e9,
               (double)ours->side.weight_bytes / ours->seconds / 1e9, ours->error);
        if (peer->side.call)
            printf("| %-20s | %8.3f | %7.2g | %5.2fx |\n", peer->side.name.text,
                   1e3 * peer->seconds, peer->error, peer->seconds / ours->seconds);
        else
            printf("| | | | |\n");
    }
    fflush(stdout);
}

static status run_with_threads(benchmark *state, size_t threads) {
    SCOPED(lineup_free) lineup all = {0};
    TRY(assemble(state, threads, &all));
    for (size_t i = 0; i < state->options->batches.count; i++) {
        const size_t m = state->options->batches.sizes[i];
        log_progress((double)i / (double)state->options->batches.count, "timing M = %zu", m);
        TRY(lineup_measure(&all, state->shelf.shape.rows, state->shelf.shape.cols, m, threads,
                           state->options->rounds));
        log_clear();
        print_table(state, &all, m, threads);
    }
    return OK;
}

static status run_on_cpu(benchmark *state) {
    char cpu[128];
    opscope_cpu_name(cpu, sizeof cpu);
    printf("%zu x %zu on %s.\n", state->shelf.shape.rows, state->shelf.shape.cols, cpu);
    for (size_t i = 0; i < state->options->threads.count; i++)
        TRY(run_with_threads(state, state->options->threads.sizes[i]));
    return OK;
}

static status run_on_vulkan(benchmark *state, const device *gpu) {
    state->gpu = gpu;
    printf("%zu x %zu through Vulkan on %s.\n", state->shelf.shape.rows, state->shelf.shape.cols,
           gpu->name);
    return run_with_threads(state, opscope_cpu_count());
}

/* Unless a shape was given, software rendering gets one that it can finish. */
static status run_target(const study_options *given, const char *name) {
    const target *subject;
    device found;
    TRY(target_find(name, &subject));
    const opscope_target kind = subject->platform->target;
    if (kind == OPSCOPE_CUDA)
        return FAIL(BAD_INPUT, "CUDA is timed by the GPU kit; use --target cpu or vulkan");
    TRY(subject->platform->find_device(kind == OPSCOPE_CPU ? 0 : given->device, 0, &found));
    const size_t length = found.is_software ? 1024 : 4096;
    const shape_list shapes =
        given->shapes.count ? given->shapes : (shape_list){1, {{length, length}}};
    for (size_t i = 0; i < shapes.count; i++) {
        SCOPED(benchmark_free) benchmark state = {
            given, .shelf = {.folder = given->folder, .shape = shapes.items[i]}};
        TRY(kind == OPSCOPE_CPU ? run_on_cpu(&state) : run_on_vulkan(&state, &found));
    }
    return OK;
}

status study_peers(const study_options *given) {
    study_options options = *given;
    if (!options.batches.count)
        options.batches = DEFAULT_BATCHES;
    if (!options.threads.count)
        options.threads = (batch_list){2, {1, 2}};
    if (!options.rounds)
        options.rounds = 9;
    for (size_t i = 0; i < options.targets.count; i++)
        TRY(run_target(&options, options.targets.items[i]));
    if (options.targets.count)
        return OK;
    TRY(run_target(&options, "cpu"));
    return optional(run_target(&options, "vulkan"));
}
