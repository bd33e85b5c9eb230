/* Compares our kernels with their peers on the CPU. A peer is opened once for a shape, however many
 * comparisons it is in. */
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "bench/comparison.h"
#include "runtime/cpu.h"

/* Without --rounds, a measurement stops at whichever of these comes first. */
enum { DEFAULT_REPETITIONS = 9, DEFAULT_SECONDS = 7 };

typedef struct {
    const char *name;
    status_t (*open)(const char *type, const matrix_t *weights, implementation_t *out);
} library_t;

static status_t open_ggml_on_cpu(const char *type, const matrix_t *weights, implementation_t *out) {
    return open_ggml(type, weights, NULL, out);
}

static status_t open_openblas_f32(const char *type, const matrix_t *weights,
                                  implementation_t *out) {
    (void)type;
    return open_openblas(weights, out);
}

static const library_t ggml = {"ggml", open_ggml_on_cpu},
                       ik_llama = {"ik_llama.cpp", open_ik_llama},
                       onnxruntime = {"ONNX Runtime", open_onnxruntime},
                       onednn = {"oneDNN", open_onednn}, openblas = {"OpenBLAS", open_openblas_f32};

/* What a timing entry was made from: one of our cases, or a weight type of a library. */
typedef struct {
    const bench_case_t *ours;
    const library_t *library;
    const char *type;
    const synthetic_weights_t *weights;
} entry_source_t;

typedef struct {
    shape_comparisons_t at_shape;
    entry_source_t sources[MAX_IMPLEMENTATIONS];
} cpu_comparisons_t;

static void cpu_comparisons_free(cpu_comparisons_t *comparisons) {
    shape_comparisons_free(&comparisons->at_shape);
}

/* Speed does not depend on the values, so the cases that run at every shape share a peer even if
 * their weights differ. */
static bool can_reuse(const entry_source_t *existing, const entry_source_t *source,
                      const bench_case_t *bench_case) {
    if (source->ours)
        return existing->ours == source->ours;
    return existing->library == source->library && strcmp(existing->type, source->type) == 0 &&
           (bench_case->has_speed_goal || existing->weights == source->weights);
}

/* Our own entries are opened later, for each number of threads. */
static status_t find_or_add_entry(cpu_comparisons_t *comparisons, const bench_case_t *bench_case,
                                  entry_source_t source, compared_entry_t *out) {
    timing_set_t *timings = &comparisons->at_shape.timings;
    TRY(synthetic_set_get(&comparisons->at_shape.weight_set, bench_case->kind, &source.weights));
    size_t i = LIMIT_COUNT;
    while (i < timings->count && !can_reuse(&comparisons->sources[i], &source, bench_case))
        i++;
    if (i == MAX_IMPLEMENTATIONS)
        return FAIL(BAD_INPUT, "there are more than %d kernels to time; choose fewer with --format",
                    MAX_IMPLEMENTATIONS);
    timing_entry_t *entry = &timings->entries[i];
    if (i == timings->count) {
        comparisons->sources[timings->count++] = source;
        entry->weights = &source.weights->values;
        if (source.library) {
            log_activity("preparing %s %s", source.library->name, source.type);
            TRY(warn_if_unavailable(
                source.library->open(source.type, entry->weights, &entry->implementation)));
        }
    }
    *out = (compared_entry_t){source.library ? source.library->name : "ours",
                              comparisons->sources[i].weights->kind, entry};
    return OK;
}

static const bench_case_t *find_case(const char *format_text) {
    const bench_case_t *bench_case = bench_cases;
    while (strcmp(bench_case->format, format_text) != 0)
        bench_case++;
    return bench_case;
}

static status_t add_comparison(cpu_comparisons_t *comparisons, const bench_case_t *bench_case) {
    peer_comparison_t *added = &comparisons->at_shape.comparisons[comparisons->at_shape.count++];
    TRY(find_or_add_entry(comparisons, bench_case, (entry_source_t){.ours = bench_case},
                          &added->ours));
    const entry_source_t peers[] = {{.library = &ggml, .type = bench_case->ggml_type},
                                    {.library = &ik_llama, .type = bench_case->ik_types[0]},
                                    {.library = &ik_llama, .type = bench_case->ik_types[1]},
                                    {.library = &onnxruntime, .type = bench_case->onnx_types[0]},
                                    {.library = &onnxruntime, .type = bench_case->onnx_types[1]},
                                    {.library = &onednn, .type = bench_case->onednn_type},
                                    {.library = &openblas, .type = "f32"}};
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        if (peers[i].type)
            TRY(find_or_add_entry(comparisons, bench_case, peers[i],
                                  &added->peers[added->peer_count++]));
    if (!bench_case->dense)
        return OK;
    const bench_case_t *dense = find_case(bench_case->dense);
    return find_or_add_entry(comparisons, dense, (entry_source_t){.ours = dense},
                             &added->peers[added->peer_count++]);
}

/* Cases with no speed goal run only at the first default shape, unless --format names them. */
static status_t add_entries(cpu_comparisons_t *comparisons) {
    const study_options_t *options = comparisons->at_shape.options;
    const weight_shape_t shape = comparisons->at_shape.weight_set.shape,
                         first = default_shapes.items[0];
    const bool takes_all = options->formats.count || (shape.n == first.n && shape.k == first.k);
    timing_set_t *timings = &comparisons->at_shape.timings;
    timings->count = LIMIT_COUNT;
    TRY(open_read_bandwidth(&timings->entries[READ_LIMIT].implementation));
    TRY(warn_if_unavailable(
        open_arithmetic_peak(PEAK_INT8, &timings->entries[INTEGER_LIMIT].implementation)));
    TRY(warn_if_unavailable(
        open_arithmetic_peak(PEAK_F32, &timings->entries[FLOAT_LIMIT].implementation)));
    if (arithmetic_peak_find(PEAK_BF16))
        TRY(open_arithmetic_peak(PEAK_BF16, &timings->entries[BF16_LIMIT].implementation));
    for (const bench_case_t *bench_case = bench_cases; bench_case->format; bench_case++)
        if (case_is_selected(options, bench_case, false) &&
            (bench_case->has_speed_goal || takes_all))
            TRY(add_comparison(comparisons, bench_case));
    return comparisons->at_shape.count
               ? OK
               : FAIL(BAD_INPUT, "--format matches none of the benchmark's formats; try 'int4*'");
}

static status_t reopen_opscope(cpu_comparisons_t *comparisons, size_t threads) {
    const study_options_t *options = comparisons->at_shape.options;
    for (size_t i = LIMIT_COUNT; i < comparisons->at_shape.timings.count; i++) {
        const entry_source_t *source = &comparisons->sources[i];
        implementation_t *ours = &comparisons->at_shape.timings.entries[i].implementation;
        if (!source->ours)
            continue;
        implementation_free(ours);
        const opscope_request_t request =
            cpu_request(options, source->ours, source->weights, &options->batches, threads);
        TRY(open_opscope_cpu(&request, ours));
    }
    return OK;
}

static status_t measure(shape_comparisons_t *at_shape, size_t m, size_t threads) {
    const weight_shape_t shape = at_shape->weight_set.shape;
    const size_t repetitions = at_shape->options->repetitions;
    timing_set_t *timings = &at_shape->timings;
    timings->time_limit = repetitions ? 0 : DEFAULT_SECONDS;
    log_activity("timing M = %zu", m);
    TRY(timing_set_measure(timings, shape.n, shape.k, m, threads,
                           repetitions ? repetitions : DEFAULT_REPETITIONS));
    log_clear();
    printf("\nM = %zu, threads = %zu, %zu rounds. Limits:", m, threads, timings->repetitions);
    for (const timing_entry_t *limit = timings->entries; limit < timings->entries + LIMIT_COUNT;
         limit++)
        if (limit->implementation.call)
            printf("%s %.1f %s", limit == timings->entries ? "" : ",",
                   (double)limit->implementation.weight_bytes / limit->seconds / 1e9,
                   limit->implementation.name.text);
    printf(".\n");
    TRY(check_output_errors(timings));
    print_comparisons(at_shape, m);
    return save_comparisons(at_shape, m, threads);
}

static status_t compare_at_shape(const study_options_t *options, weight_shape_t shape) {
    char cpu_name[128];
    opscope_cpu_name(cpu_name, sizeof cpu_name);
    printf("\n%zu x %zu on %s.\n", shape.n, shape.k, cpu_name);
    SCOPED(cpu_comparisons_free) cpu_comparisons_t comparisons = {
        .at_shape = {options, .weight_set = {.folder = options->folder, .shape = shape}}};
    TRY(add_entries(&comparisons));
    const batch_list_t threads =
        options->threads.count ? options->threads : (batch_list_t){2, {1, 2}};
    for (size_t i = 0; i < threads.count; i++) {
        TRY(reopen_opscope(&comparisons, threads.sizes[i]));
        for (size_t j = 0; j < options->batches.count; j++)
            TRY(measure(&comparisons.at_shape, options->batches.sizes[j], threads.sizes[i]));
    }
    return OK;
}

status_t compare_on_cpu(const study_options_t *options) {
    const shape_list_t *shapes = options->shapes.count ? &options->shapes : &default_shapes;
    for (size_t i = 0; i < shapes->count; i++)
        TRY(compare_at_shape(options, shapes->items[i]));
    return OK;
}
