/* Runs a study that compares our CPU kernels with others. A peer is opened once for a shape,
 * however many comparisons it is in. */
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "bench/comparison.h"
#include "runtime/cpu.h"

/* Without --rounds, a measurement stops at whichever of these comes first. */
enum { DEFAULT_REPETITIONS = 9, DEFAULT_SECONDS = 7 };
enum { RETRIES = 2 };

typedef struct {
    const char *name;
    /* NULL for kernels of ours, which are opened again for each number of threads. */
    status_t (*open)(const char *type, const matrix_t *weights, implementation_t *out);
} library_t;

static status_t open_ggml_plain(const char *type, const matrix_t *weights, implementation_t *out) {
    return open_ggml(type, weights, NULL, false, out);
}

static status_t open_ggml_repacked(const char *type, const matrix_t *weights,
                                   implementation_t *out) {
    return open_ggml(type, weights, NULL, true, out);
}

static status_t open_openblas_f32(const char *type, const matrix_t *weights,
                                  implementation_t *out) {
    (void)type;
    return open_openblas(weights, out);
}

static const library_t tuned = {"ours", NULL}, builtin = {"built-in", NULL},
                       other = {"other", NULL}, ggml = {"ggml", open_ggml_plain},
                       repacked_ggml = {"ggml", open_ggml_repacked},
                       ik_llama = {"ik_llama.cpp", open_ik_llama},
                       onnxruntime = {"ONNX Runtime", open_onnxruntime},
                       onednn = {"oneDNN", open_onednn}, openblas = {"OpenBLAS", open_openblas_f32};

/* What a timing entry was made from: a weight type of a peer, or one of our cases. */
typedef struct {
    const library_t *library;
    const char *type;
    const bench_case_t *ours;
    const synthetic_weights_t *weights;
} entry_source_t;

typedef struct {
    shape_comparisons_t at_shape;
    size_t case_count;
    const bench_case_t *cases[MAX_COMPARISONS];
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
        return existing->library == source->library && existing->ours == source->ours;
    return existing->library == source->library && strcmp(existing->type, source->type) == 0 &&
           (bench_case->has_speed_goal || existing->weights == source->weights);
}

static status_t find_or_add_entry(cpu_comparisons_t *comparisons, const bench_case_t *bench_case,
                                  entry_source_t source, compared_entry_t *out) {
    timing_set_t *timings = &comparisons->at_shape.timings;
    TRY(synthetic_set_get(&comparisons->at_shape.weight_set, bench_case, &source.weights));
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
        if (source.library->open) {
            log_activity("preparing %s %s", source.library->name, source.type);
            TRY(warn_if_unavailable(
                source.library->open(source.type, entry->weights, &entry->implementation)));
        }
    }
    *out = (compared_entry_t){source.library->name, comparisons->sources[i].weights->kind, entry};
    return OK;
}

static const bench_case_t *find_case(const char *format_text) {
    const bench_case_t *bench_case = bench_cases;
    while (strcmp(bench_case->format, format_text) != 0)
        bench_case++;
    return bench_case;
}

static status_t add_peers(cpu_comparisons_t *comparisons, const bench_case_t *bench_case,
                          peer_comparison_t *added) {
    const char *const *ik_types = bench_case->ik_types, *onednn_type = bench_case->onednn_type;
    const bool races_bf16 = onednn_type && strcmp(onednn_type, "bf16") == 0;
    // clang-format off
    const entry_source_t peers[] = {
        {&repacked_ggml, .type = bench_case->ggml_type},
        {&ggml, .type = bench_case->ggml_type}, {&ggml, .type = races_bf16 ? "bf16" : NULL},
        {&ik_llama, .type = ik_types[0]}, {&ik_llama, .type = ik_types[1]},
        {&ik_llama, .type = ik_types[2]}, {&ik_llama, .type = ik_types[3]},
        {&ik_llama, .type = races_bf16 ? "bf16_r16" : NULL},
        {&onnxruntime, .type = bench_case->onnx_types[0]},
        {&onnxruntime, .type = bench_case->onnx_types[1]},
        {&onednn, .type = onednn_type}, {&openblas, .type = "f32"}};
    // clang-format on
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        if (peers[i].type)
            TRY(find_or_add_entry(comparisons, bench_case, peers[i],
                                  &added->peers[added->peer_count++]));
    if (!bench_case->dense)
        return OK;
    const bench_case_t *dense = find_case(bench_case->dense);
    return find_or_add_entry(comparisons, dense, (entry_source_t){&tuned, .ours = dense},
                             &added->peers[added->peer_count++]);
}

static status_t add_comparison(cpu_comparisons_t *comparisons, const bench_case_t *bench_case) {
    shape_comparisons_t *at_shape = &comparisons->at_shape;
    peer_comparison_t *added = &at_shape->comparisons[at_shape->count++];
    TRY(find_or_add_entry(comparisons, bench_case, (entry_source_t){&tuned, .ours = bench_case},
                          &added->ours));
    if (at_shape->study->against == AGAINST_PEERS && !at_shape->options->only_tunes)
        return add_peers(comparisons, bench_case, added);
    if (at_shape->study->against != AGAINST_OTHER_KERNELS)
        return OK;
    const library_t *const rivals[] = {&builtin, &other};
    for (size_t i = 0; i < (at_shape->options->other_generator ? 2 : 1); i++)
        TRY(find_or_add_entry(comparisons, bench_case,
                              (entry_source_t){rivals[i], .ours = bench_case},
                              &added->peers[added->peer_count++]));
    return OK;
}

static status_t open_limits(timing_set_t *timings) {
    TRY(open_read_bandwidth(&timings->entries[READ_LIMIT].implementation));
    TRY(warn_if_unavailable(
        open_arithmetic_peak(PEAK_INT8, &timings->entries[INTEGER_LIMIT].implementation)));
    TRY(warn_if_unavailable(
        open_arithmetic_peak(PEAK_F32, &timings->entries[FLOAT_LIMIT].implementation)));
    if (arithmetic_peak_find(PEAK_BF16))
        TRY(open_arithmetic_peak(PEAK_BF16, &timings->entries[BF16_LIMIT].implementation));
    return OK;
}

static status_t reopen_opscope(cpu_comparisons_t *comparisons, size_t threads) {
    const study_options_t *options = comparisons->at_shape.options;
    for (size_t i = LIMIT_COUNT; i < comparisons->at_shape.timings.count; i++) {
        const entry_source_t *source = &comparisons->sources[i];
        implementation_t *ours = &comparisons->at_shape.timings.entries[i].implementation;
        if (!source->ours)
            continue;
        implementation_free(ours);
        opscope_request_t request =
            cpu_request(options, source->ours, source->weights, &options->batches, threads);
        request.generator = source->library == &other ? options->other_generator : NULL;
        request.is_builtin = source->library == &builtin;
        TRY(open_opscope_cpu(&request, ours));
        if (source->library != &tuned)
            ours->name = case_name(source->library->name, NULL);
    }
    return OK;
}

static status_t measure(shape_comparisons_t *at_shape, size_t m, size_t threads) {
    const weight_shape_t shape = at_shape->weight_set.shape;
    const size_t repetitions = at_shape->options->repetitions;
    timing_set_t *timings = &at_shape->timings;
    timings->time_limit = repetitions ? 0 : DEFAULT_SECONDS;
    timings->retries = RETRIES;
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
    if (timings->was_contended)
        log_warning("threads waited for cores at %zu x %zu, M = %zu; time it again with --resume "
                    "on an idle machine",
                    shape.n, shape.k, m);
    if (at_shape->study->against != AGAINST_LIMITS) /* whose formats may be very coarse */
        TRY(check_output_errors(timings));
    print_comparisons(at_shape, m);
    return save_comparisons(at_shape, m, threads);
}

/* The batches that are tuned for come first. */
static size_t batch_at(const study_options_t *options, size_t index) {
    const size_t tuned_count = options->batches.count;
    return index < tuned_count ? options->batches.sizes[index]
                               : options->untuned_batches.sizes[index - tuned_count];
}

static size_t batch_count(const study_options_t *options) {
    return options->batches.count + options->untuned_batches.count;
}

/* Whether --resume can skip the case: at that M and number of threads, or at every one if 0. */
static bool is_done(const shape_comparisons_t *at_shape, const bench_case_t *bench_case, size_t m,
                    size_t threads) {
    const study_options_t *options = at_shape->options;
    bool is_skipped = options->resumes;
    for (size_t i = 0; i < (threads ? 1 : options->threads.count); i++)
        for (size_t j = 0; j < (m ? 1 : batch_count(options)); j++)
            is_skipped = is_skipped && is_saved(at_shape, bench_case, m ? m : batch_at(options, j),
                                                threads ? threads : options->threads.sizes[i]);
    return is_skipped;
}

static bool are_done(const cpu_comparisons_t *comparisons, size_t m, size_t threads) {
    for (size_t i = 0; i < comparisons->case_count; i++)
        if (!is_done(&comparisons->at_shape, comparisons->cases[i], m, threads))
            return false;
    return true;
}

/* Against peers, cases with no speed goal skip the large shapes but the first, to save time. */
static bool runs_at_shape(const shape_comparisons_t *at_shape, const bench_case_t *bench_case,
                          size_t shape_index) {
    const study_options_t *options = at_shape->options;
    const cpu_study_t *study = at_shape->study;
    /* In rows this short, the outliers leave a correct 4-bit peer as far off as a broken one. */
    if (strcmp(bench_case->kind, "outliers") == 0 && at_shape->weight_set.shape.k <= 64 &&
        study->against == AGAINST_PEERS)
        return false;
    if (options->shapes.count)
        return true;
    if (study->against != AGAINST_PEERS)
        return (size_t)(bench_case - study->cases) % study->shapes->count == shape_index;
    return bench_case->has_speed_goal || options->formats.count || shape_index == 0 ||
           shape_index >= default_shapes.count;
}

static status_t add_cases(cpu_comparisons_t *comparisons, size_t shape_index) {
    shape_comparisons_t *at_shape = &comparisons->at_shape;
    for (const bench_case_t *bench_case = at_shape->study->cases; bench_case->format;
         bench_case++) {
        if (!case_is_selected(at_shape->options, bench_case, false) ||
            !runs_at_shape(at_shape, bench_case, shape_index) ||
            is_done(at_shape, bench_case, 0, 0))
            continue;
        const synthetic_weights_t *weights;
        const status_t outcome = synthetic_set_get(&at_shape->weight_set, bench_case, &weights);
        TRY(outcome == OK ? add_comparison(comparisons, bench_case) : warn_if_unavailable(outcome));
        if (outcome == OK)
            comparisons->cases[comparisons->case_count++] = bench_case;
    }
    return OK;
}

static status_t compare_at_shape(const study_options_t *options, const cpu_study_t *study,
                                 weight_shape_t shape, size_t shape_index) {
    SCOPED(cpu_comparisons_free) cpu_comparisons_t comparisons = {
        .at_shape = {options, .weight_set = {.folder = options->folder, .shape = shape},
                     .timings.count = LIMIT_COUNT, .study = study}};
    TRY(add_cases(&comparisons, shape_index));
    if (!comparisons.case_count)
        return OK;
    char cpu_name[128];
    opscope_cpu_name(cpu_name, sizeof cpu_name);
    log_clear();
    printf("\n%zu x %zu on %s.\n", shape.n, shape.k, cpu_name);
    if (!options->only_tunes)
        TRY(open_limits(&comparisons.at_shape.timings));
    for (size_t i = 0; i < options->threads.count; i++) {
        const size_t threads = options->threads.sizes[i];
        TRY(reopen_opscope(&comparisons, threads));
        for (size_t j = 0; j < batch_count(options) && !options->only_tunes; j++)
            if (!are_done(&comparisons, batch_at(options, j), threads))
                TRY(measure(&comparisons.at_shape, batch_at(options, j), threads));
    }
    return OK;
}

status_t compare_on_cpu(const study_options_t *options, const cpu_study_t *study) {
    study_options_t filled = *options;
    filled.batches = options->batches.count ? options->batches : study->batches;
    filled.threads = options->threads.count ? options->threads : study->threads;
    const bench_case_t *first = study->cases;
    while (first->format && !case_is_selected(options, first, false))
        first++;
    if (!first->format)
        return FAIL(BAD_INPUT, "--format matches none of this study's formats; try 'int*'");
    const weight_shapes_t *shapes = options->shapes.count ? &options->shapes : study->shapes;
    for (size_t i = 0; i < shapes->count; i++)
        TRY(compare_at_shape(&filled, study, shapes->items[i], i));
    return OK;
}
