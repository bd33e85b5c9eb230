/* The contests on the CPU. A peer is opened once for a shape, however many rows it is in. */
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "bench/comparison.h"
#include "runtime/cpu.h"

/* The seconds for the later rounds of one measurement, unless --rounds is given. */
enum { USUAL_ROUNDS = 9, USUAL_SECONDS = 7 };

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

/* What an entry of the lineup holds: one of our pairings, or a type of a library. */
typedef struct {
    const bench_case_t *ours;
    const library_t *library;
    const char *type;
    const synthetic_weights_t *weights;
} recipe_t;

typedef struct {
    shape_comparisons_t meeting;
    recipe_t recipes[MAX_IMPLEMENTATIONS];
} cpu_meeting_t;

static void cpu_meeting_free(cpu_meeting_t *state) {
    shape_comparisons_free(&state->meeting);
}

/* Speed does not depend on the values, so the rows that run at every shape share a peer even if
 * their weights differ. */
static bool serves_for(const recipe_t *known, const recipe_t *wanted, const bench_case_t *row) {
    if (wanted->ours)
        return known->ours == wanted->ours;
    return known->library == wanted->library && strcmp(known->type, wanted->type) == 0 &&
           (row->is_main || known->weights == wanted->weights);
}

/* Finds or adds the entry. Ours are opened later, for each number of threads. */
static status_t enlist(cpu_meeting_t *state, const bench_case_t *row, recipe_t wanted,
                       compared_entry_t *out) {
    timing_set_t *all = &state->meeting.all;
    TRY(synthetic_set_get(&state->meeting.shelf, row->kind, &wanted.weights));
    size_t i = LIMIT_COUNT;
    while (i < all->count && !serves_for(&state->recipes[i], &wanted, row))
        i++;
    if (i == MAX_IMPLEMENTATIONS)
        return FAIL(BAD_INPUT, "there are more than %d sides; choose some with --format",
                    MAX_IMPLEMENTATIONS);
    timing_entry_t *found = &all->entries[i];
    if (i == all->count) {
        state->recipes[all->count++] = wanted;
        found->weights = &wanted.weights->values;
        if (wanted.library) {
            log_activity("preparing %s %s", wanted.library->name, wanted.type);
            TRY(warn_if_unavailable(
                wanted.library->open(wanted.type, found->weights, &found->side)));
        }
    }
    *out = (compared_entry_t){wanted.library ? wanted.library->name : "ours",
                              state->recipes[i].weights->kind, found};
    return OK;
}

static const bench_case_t *pairing_of(const char *format_text) {
    const bench_case_t *found = bench_cases;
    while (strcmp(found->format, format_text) != 0)
        found++;
    return found;
}

static status_t add_contest(cpu_meeting_t *state, const bench_case_t *row) {
    peer_comparison_t *added = &state->meeting.contests[state->meeting.count++];
    TRY(enlist(state, row, (recipe_t){.ours = row}, &added->ours));
    const recipe_t peers[] = {{.library = &ggml, .type = row->ggml_type},
                              {.library = &ik_llama, .type = row->ik_types[0]},
                              {.library = &ik_llama, .type = row->ik_types[1]},
                              {.library = &onnxruntime, .type = row->onnx_types[0]},
                              {.library = &onnxruntime, .type = row->onnx_types[1]},
                              {.library = &onednn, .type = row->onednn_type},
                              {.library = &openblas, .type = "f32"}};
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        if (peers[i].type)
            TRY(enlist(state, row, peers[i], &added->peers[added->peer_count++]));
    if (!row->dense)
        return OK;
    const bench_case_t *dense = pairing_of(row->dense);
    return enlist(state, dense, (recipe_t){.ours = dense}, &added->peers[added->peer_count++]);
}

/* The rows that have no target run only at the first usual shape, unless they are asked for. */
static status_t assemble(cpu_meeting_t *state) {
    const study_options_t *options = state->meeting.options;
    const weight_shape_t shape = state->meeting.shelf.shape, first = default_shapes.items[0];
    const bool takes_all =
        options->formats.count || (shape.rows == first.rows && shape.cols == first.cols);
    timing_set_t *all = &state->meeting.all;
    all->count = LIMIT_COUNT;
    TRY(open_read_bandwidth(&all->entries[READ_LIMIT].side));
    TRY(warn_if_unavailable(open_arithmetic_peak(true, &all->entries[INTEGER_LIMIT].side)));
    TRY(warn_if_unavailable(open_arithmetic_peak(false, &all->entries[FLOAT_LIMIT].side)));
    for (const bench_case_t *row = bench_cases; row->format; row++)
        if (case_is_selected(options, row, false) && (row->is_main || takes_all))
            TRY(add_contest(state, row));
    return state->meeting.count
               ? OK
               : FAIL(BAD_INPUT, "--format matches none of the benchmark's rows; try 'int4*'");
}

static status_t reopen_ours(cpu_meeting_t *state, size_t threads) {
    const study_options_t *options = state->meeting.options;
    for (size_t i = LIMIT_COUNT; i < state->meeting.all.count; i++) {
        const recipe_t *each = &state->recipes[i];
        implementation_t *ours = &state->meeting.all.entries[i].side;
        if (!each->ours)
            continue;
        implementation_free(ours);
        const opscope_request_t request =
            cpu_request(options, each->ours, each->weights, &options->batches, threads);
        TRY(open_opscope_cpu(&request, ours));
    }
    return OK;
}

static status_t measure(shape_comparisons_t *subject, size_t m, size_t threads) {
    const weight_shape_t shape = subject->shelf.shape;
    const size_t rounds = subject->options->rounds;
    timing_set_t *all = &subject->all;
    all->time_limit = rounds ? 0 : USUAL_SECONDS;
    log_activity("timing M = %zu", m);
    TRY(timing_set_measure(all, shape.rows, shape.cols, m, threads,
                           rounds ? rounds : USUAL_ROUNDS));
    log_clear();
    printf("\nM = %zu, threads = %zu, %zu rounds. Limits:", m, threads, all->rounds);
    for (const timing_entry_t *limit = all->entries; limit < all->entries + LIMIT_COUNT; limit++)
        if (limit->side.call)
            printf("%s %.1f %s", limit == all->entries ? "" : ",",
                   (double)limit->side.weight_bytes / limit->seconds / 1e9, limit->side.name.text);
    printf(".\n");
    TRY(check_output_errors(all));
    print_comparisons(subject, m);
    return save_comparisons(subject, m, threads);
}

static status_t compare_at_shape(const study_options_t *options, weight_shape_t shape) {
    char cpu[128];
    opscope_cpu_name(cpu, sizeof cpu);
    printf("\n%zu x %zu on %s.\n", shape.rows, shape.cols, cpu);
    SCOPED(cpu_meeting_free) cpu_meeting_t state = {
        .meeting = {options, .shelf = {.folder = options->folder, .shape = shape}}};
    TRY(assemble(&state));
    const batch_list_t threads =
        options->threads.count ? options->threads : (batch_list_t){2, {1, 2}};
    for (size_t i = 0; i < threads.count; i++) {
        TRY(reopen_ours(&state, threads.sizes[i]));
        for (size_t j = 0; j < options->batches.count; j++)
            TRY(measure(&state.meeting, options->batches.sizes[j], threads.sizes[i]));
    }
    return OK;
}

status_t compare_on_cpu(const study_options_t *options) {
    const shape_list_t *shapes = options->shapes.count ? &options->shapes : &default_shapes;
    for (size_t i = 0; i < shapes->count; i++)
        TRY(compare_at_shape(options, shapes->items[i]));
    return OK;
}
