/* The benchmark: our kernels beside ggml's and OpenBLAS's, as Markdown tables. */
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "bench/lineup.h"
#include "cli/program.h"
#include "cli/values.h"
#include "probes/synthetic.h"
#include "runtime/cpu.h"
#include "tuner/job/job.h"
#include "weights/files/raw.h"

/* Each of our formats, the synthetic weights that suit it, and its nearest peer. */
static const struct {
    const char *format, *activations, *kind, *ggml_type; /* no type means OpenBLAS */
    enum { ON_BOTH, CPU_ONLY, VULKAN_ONLY } where;
} pairings[] = {
    {"int4", NULL, "gaussian", "q4_0", CPU_ONLY},
    {"int4", "int8-row", "gaussian", "q4_0", CPU_ONLY},
    {"int4-g32", NULL, "gaussian", "q4_0", ON_BOTH},
    {"int4-g32", "int8", "gaussian", "q4_0", VULKAN_ONLY},
    {"int4-g32z", NULL, "gaussian", "q4_1", ON_BOTH},
    {"int4-g32+outliers", NULL, "outliers", "q4_0", CPU_ONLY},
    {"int8", NULL, "gaussian", "q8_0", ON_BOTH},
    {"ternary", "int8-b256", "ternary", "tq2_0", CPU_ONLY},
    {"lut4-g32", NULL, "gaussian", "iq4_nl", ON_BOTH},
    {"lut4", NULL, "palette", "f16", CPU_ONLY},
    {"sparse24-int8", NULL, "sparse24", "q8_0", ON_BOTH},
    {"lowrank-64", NULL, "lowrank", "f16", CPU_ONLY},
    {"fp8-e4m3", NULL, "gaussian", "f16", ON_BOTH},
    {"mx-e2m1", NULL, "gaussian", "mxfp4", ON_BOTH},
    {"f16", NULL, "gaussian", "f16", ON_BOTH},
    {"f32", NULL, "gaussian", NULL, CPU_ONLY},
    {"f32", NULL, "gaussian", "f32", VULKAN_ONLY},
};
enum { PAIRINGS = COUNT_OF(pairings), LIMITS = 3 };

typedef struct {
    raw_layout shape;
    batch_list batches, threads;
    text_list formats, targets;
    size_t device_number;
    const device *gpu; /* while Vulkan is being timed */
    effort effort;
    size_t rounds;
    const char *folder;
    matrix weights[PAIRINGS];
} benchmark;

static void benchmark_free(benchmark *state) {
    text_list_free(&state->formats);
    text_list_free(&state->targets);
}

static void weights_free(benchmark *state) {
    for (size_t i = 0; i < PAIRINGS; i++)
        matrix_free(&state->weights[i]);
}

static bool is_wanted(const benchmark *state, size_t pairing) {
    if (pairings[pairing].where == (state->gpu ? CPU_ONLY : VULKAN_ONLY))
        return false;
    for (size_t i = 0; i < state->formats.count; i++)
        if (fnmatch(state->formats.items[i], pairings[pairing].format, 0) == 0)
            return true;
    return state->formats.count == 0;
}

/* Pairings of one kind share the first one's matrix. */
static status find_weights(benchmark *state, size_t pairing, const matrix **weights, path *file) {
    const char *kind = pairings[pairing].kind;
    size_t first = 0;
    while (strcmp(pairings[first].kind, kind) != 0)
        first++;
    *weights = &state->weights[first];
    TRY(path_printf(file, "%s/%s.bin", state->folder, kind));
    if (state->weights[first].values)
        return OK;
    TRY(synthesize(kind, state->shape.rows, state->shape.cols, 0, &state->weights[first]));
    TRY(folder_create(state->folder, 0777));
    return bin_write(file->text, *weights);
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
    for (size_t i = 0; i < PAIRINGS; i++) {
        if (!is_wanted(state, i))
            continue;
        entry *ours = &all->entries[all->count++], *peer = &all->entries[all->count++];
        path file;
        TRY(find_weights(state, i, &ours->weights, &file));
        peer->weights = ours->weights;
        const our_request request = {pairings[i].format,
                                     pairings[i].activations,
                                     file.text,
                                     state->batches.sizes,
                                     state->batches.count,
                                     threads,
                                     state->effort,
                                     state->gpu ? "vulkan" : "cpu",
                                     state->gpu ? state->gpu->number : 0};
        const char *type = pairings[i].ggml_type;
        TRY(state->gpu ? open_gpu_pair(&request, type, state->gpu, ours, peer)
                       : open_cpu_pair(&request, type, ours, peer));
    }
    return OK;
}

static void print_table(const benchmark *state, const lineup *all, size_t m, size_t threads) {
    const double operations = 2 * (double)m * (double)state->shape.rows * (double)state->shape.cols;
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
    for (size_t i = 0; i < state->batches.count; i++) {
        const size_t m = state->batches.sizes[i];
        log_progress((double)i / (double)state->batches.count, "timing M = %zu", m);
        TRY(lineup_measure(&all, state->shape.rows, state->shape.cols, m, threads, state->rounds));
        log_clear();
        print_table(state, &all, m, threads);
    }
    return OK;
}

static status run_on_cpu(benchmark *state) {
    char cpu[128];
    opscope_cpu_name(cpu, sizeof cpu);
    printf("%zu x %zu on %s.\n", state->shape.rows, state->shape.cols, cpu);
    for (size_t i = 0; i < state->threads.count; i++)
        TRY(run_with_threads(state, state->threads.sizes[i]));
    return OK;
}

static status run_on_vulkan(benchmark *state, const device *gpu) {
    state->gpu = gpu;
    printf("%zu x %zu through Vulkan on %s.\n", state->shape.rows, state->shape.cols, gpu->name);
    return run_with_threads(state, opscope_cpu_count());
}

/* Unless a shape was given, software rendering gets one that it can finish. */
static status run_target(const benchmark *given, const char *name) {
    const target *subject;
    device found;
    TRY(target_find(name, &subject));
    const opscope_target kind = subject->platform->target;
    if (kind == OPSCOPE_CUDA)
        return FAIL(BAD_INPUT, "CUDA is timed by the GPU kit; use --target cpu or vulkan");
    TRY(subject->platform->find_device(kind == OPSCOPE_CPU ? 0 : given->device_number, 0, &found));
    SCOPED(weights_free) benchmark state = *given;
    if (!state.shape.rows)
        state.shape.rows = state.shape.cols = found.is_software ? 1024 : 4096;
    return kind == OPSCOPE_CPU ? run_on_cpu(&state) : run_on_vulkan(&state, &found);
}

static status parse_rounds(const char *text, void *into) {
    return parse_whole_number(text, 1, 1000, into);
}

static status run(int argc, char **argv) {
    SCOPED(benchmark_free) benchmark state = {.batches = DEFAULT_BATCHES,
                                              .threads = {2, {1, 2}},
                                              .effort = EFFORT_NORMAL,
                                              .rounds = 9,
                                              .folder = "bench-work"};
    const option options[] = {
        {"target", 0, "LIST", "cpu, vulkan or both (both, if Vulkan has a device)",
         .parse = parse_comma_list, &state.targets},
        {"device", 0, "N", "which GPU (0)", .parse = parse_device, &state.device_number},
        {"shape", 0, "RxC", "of the weights (4096x4096; 1024x1024 on software rendering)",
         .parse = parse_shape, &state.shape},
        {"batch", 0, "LIST", "the sizes of M (1,8,64,512)", .parse = parse_batches, &state.batches},
        {"threads", 0, "LIST", "the thread counts (1,2)", .parse = parse_batches, &state.threads},
        {"format", 0, "GLOBS", "only the rows of these formats (all)", .parse = parse_comma_list,
         &state.formats},
        {"effort", 0, "LEVEL", "of our tuning (normal)", .parse = parse_effort, &state.effort},
        {"rounds", 0, "N", "samples of each side, of which the median counts (9)",
         .parse = parse_rounds, &state.rounds},
        {"work-dir", 0, "DIR", "where weights and bundles go (bench-work)", .text = &state.folder},
        {0}};
    operands none;
    TRY(parse_arguments(&(program){"opscope-bench", "Usage: opscope-bench [OPTION]...", options, 0},
                        argc, argv, &none));
    for (size_t i = 0; i < state.targets.count; i++)
        TRY(run_target(&state, state.targets.items[i]));
    if (state.targets.count)
        return OK;
    TRY(run_target(&state, "cpu"));
    return optional(run_target(&state, "vulkan"));
}

int main(int argc, char **argv) {
    serve_if_worker(argc, argv);
    return finish("opscope-bench", false, run(argc, argv));
}
