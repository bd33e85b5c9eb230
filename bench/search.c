/* What the search at some effort gives up against an exhaustive one, and how much sooner it ends.
 */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "bench/scaling.h"

enum { BRIEF, EXHAUSTIVE, EFFORTS };
enum { USUAL_RACES = 7 };
static const double race_seconds = 1;

typedef struct {
    opscope_model *model;
    opscope_instance *instance;
    double seconds; /* of the whole job */
} tuned_t;

typedef struct {
    const study_options_t *options;
    const bench_case_t *subject;
    weight_shape_t shape;
    batch_list_t batches;
    short_name_t name;
    device_context_t where;
    tuned_t bundles[EFFORTS];
    weight_copies_t copies; /* for both, since where weights lie is worth a few percent */
} duel_t;

static void duel_free(duel_t *state) {
    weight_copies_free(&state->copies);
    for (tuned_t *each = state->bundles; each < state->bundles + EFFORTS; each++) {
        opscope_unbind(each->instance);
        opscope_close(each->model);
    }
    device_context_close(&state->where);
}

/* In a new folder, which is also its cache, so that neither search learns from another. */
static status_t tune(duel_t *state, size_t which) {
    path_t folder;
    TRY(path_printf(&folder, "%s/search-%zu", state->options->folder, which));
    folder_remove(folder.text);
    if (setenv("OPSCOPE_CACHE_DIR", folder.text, true) != 0)
        return FAIL(SYSTEM_ERROR, "out of memory");
    SCOPED(synthetic_set_free) synthetic_set_t shelf = {folder.text, .shape = state->shape};
    const synthetic_weights_t *weights;
    TRY(synthetic_set_get(&shelf, state->subject->kind, &weights));
    opscope_request_t request = cpu_request(state->options, state->subject, weights,
                                            &state->batches, state->where.device.threads);
    if (which == EXHAUSTIVE)
        request.effort = EFFORT_EXHAUSTIVE;
    tuned_t *out = &state->bundles[which];
    implementation_t named = {0};
    const double start = clock_seconds();
    TRY(generate_bundle(&request, &named, &out->model));
    out->seconds = clock_seconds() - start;
    state->name = named.name;
    const opscope_device cpu = device_binding(&state->where);
    return status_from_runtime(opscope_bind(out->model, &cpu, &out->instance));
}

/* Races whole calls several times over, and gives the median ratio with its quartiles. */
static status_t write_gap(duel_t *state, size_t m, buffer_t *table) {
    opscope_op ops[EFFORTS];
    const char *names[EFFORTS];
    for (size_t i = 0; i < EFFORTS; i++) {
        ops[i] = *opscope_at(state->bundles[i].instance, 0);
        names[i] = ops[i].plans[opscope_plan_for(&ops[i], m)]->name;
    }
    buffer_printf(table, "| %3zu | %s | %s | ", m, names[BRIEF], names[EXHAUSTIVE]);
    if (strcmp(names[BRIEF], names[EXHAUSTIVE]) == 0) {
        buffer_printf(table, "1.000 | the same kernel |\n");
        return OK;
    }
    const size_t races = state->options->rounds ? state->options->rounds : USUAL_RACES;
    AUTO_FREE float *ratios = NULL;
    TRY(ALLOCATE(ratios, races));
    for (size_t i = 0; i < races; i++) {
        timing_t times[EFFORTS];
        TRY(time_interleaved(&state->where, ops, EFFORTS, &state->copies, m,
                             (timing_options_t){.seconds_per_kernel = race_seconds}, times));
        ratios[i] = (float)(times[BRIEF].seconds / times[EXHAUSTIVE].seconds);
    }
    const float median = sort_for_median(ratios, races);
    buffer_printf(table, "%.3f | %.3f to %.3f |\n", median, ratios[races / 4],
                  ratios[races - 1 - races / 4]);
    return OK;
}

static status_t print_duel(const study_options_t *options, const bench_case_t *subject,
                           weight_shape_t shape, size_t threads) {
    SCOPED(duel_free) duel_t state = {options, subject, shape, .batches = tuned_batches(options)};
    device_t cpu;
    TRY(cpu_platform.find_device(0, threads, &cpu));
    TRY(device_context_open(&cpu_platform, &cpu, &state.where));
    for (size_t i = 0; i < EFFORTS; i++)
        TRY(tune(&state, i));
    const opscope_op *op = opscope_at(state.bundles[BRIEF].instance, 0);
    TRY(weight_copies_create(op->weights, op->record->data_size, cpu.cache_bytes, &state.copies));
    SCOPED(buffer_free) buffer_t table = {0};
    for (size_t i = 0; i < state.batches.count; i++)
        TRY(write_gap(&state, state.batches.sizes[i], &table));
    TRY(buffer_status(&table));
    const double brief = state.bundles[BRIEF].seconds, whole = state.bundles[EXHAUSTIVE].seconds;
    log_clear();
    printf("\n%zu x %zu, %s, threads = %zu: %.1f s against %.1f s exhaustive, or %.2f (limit "
           "0.20).\n\n"
           "| M | kernel | exhaustive's | time over exhaustive's (limit 1.03) | quartiles |\n"
           "|--:|---|---|--:|---|\n%s",
           shape.rows, shape.cols, state.name.text, threads, brief, whole, brief / whole,
           table.data);
    fflush(stdout);
    return OK;
}

static status_t print_duels(const study_options_t *options, const bench_case_t *subject) {
    const shape_list_t *shapes = options->shapes.count ? &options->shapes : &default_shapes;
    const batch_list_t threads = options->threads.count ? options->threads : (batch_list_t){1, {1}};
    for (size_t i = 0; i < shapes->count; i++)
        for (size_t j = 0; j < threads.count; j++)
            TRY(print_duel(options, subject, shapes->items[i], threads.sizes[j]));
    return OK;
}

/* Each takes minutes, so only the first format is tried unless --format names some. */
status_t study_search(const study_options_t *options) {
    size_t tried = 0;
    for (const bench_case_t *each = bench_cases; each->format && (options->formats.count || !tried);
         each++) {
        if (!case_is_selected(options, each, false))
            continue;
        TRY(print_duels(options, each));
        tried++;
    }
    return tried ? OK : FAIL(BAD_INPUT, "--format names none of the benchmark's CPU formats");
}
