/* What the search at some effort gives up against an exhaustive one, and how much sooner it ends.
 */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "bench/scaling.h"

enum { CHOSEN_EFFORT, EXHAUSTIVE, EFFORT_COUNT };
enum { DEFAULT_REPETITIONS = 7 };
static const double seconds_per_kernel = 1;

typedef struct {
    opscope_model *model;
    opscope_instance *instance;
    double seconds; /* that the whole pipeline took */
} tuned_bundle_t;

typedef struct {
    const study_options_t *options;
    const bench_case_t *bench_case;
    weight_shape_t shape;
    batch_list_t batches;
    short_name_t name;
    device_context_t device_context;
    tuned_bundle_t bundles[EFFORT_COUNT];
    weight_copies_t copies; /* for both, since where weights lie is worth a few percent */
} effort_comparison_t;

static void effort_comparison_free(effort_comparison_t *comparison) {
    weight_copies_free(&comparison->copies);
    for (tuned_bundle_t *bundle = comparison->bundles; bundle < comparison->bundles + EFFORT_COUNT;
         bundle++) {
        opscope_unbind(bundle->instance);
        opscope_close(bundle->model);
    }
    device_context_close(&comparison->device_context);
}

/* In a new folder, which is also its cache, so that neither search learns from another. */
static status_t tune(effort_comparison_t *comparison, size_t effort_index) {
    path_t folder;
    TRY(path_printf(&folder, "%s/search-%zu", comparison->options->folder, effort_index));
    folder_remove(folder.text);
    if (setenv("OPSCOPE_CACHE_DIR", folder.text, true) != 0)
        return FAIL(SYSTEM_ERROR, "out of memory");
    SCOPED(synthetic_set_free) synthetic_set_t weight_set = {folder.text,
                                                             .shape = comparison->shape};
    const synthetic_weights_t *weights;
    TRY(synthetic_set_get(&weight_set, comparison->bench_case, &weights));
    opscope_request_t request =
        cpu_request(comparison->options, comparison->bench_case, weights, &comparison->batches,
                    comparison->device_context.device.threads);
    if (effort_index == EXHAUSTIVE)
        request.effort = EFFORT_EXHAUSTIVE;
    tuned_bundle_t *out = &comparison->bundles[effort_index];
    implementation_t named = {0};
    const double start = clock_seconds();
    TRY(generate_bundle(&request, &named, &out->model));
    out->seconds = clock_seconds() - start;
    comparison->name = named.name;
    const opscope_device cpu = device_binding(&comparison->device_context);
    return status_from_runtime(opscope_bind(out->model, &cpu, &out->instance));
}

/* Times the two kernels interleaved, several times over, and gives the median ratio and its
 * quartiles. */
static status_t write_time_ratio(effort_comparison_t *comparison, size_t m, buffer_t *table) {
    opscope_op ops[EFFORT_COUNT];
    const char *names[EFFORT_COUNT];
    for (size_t i = 0; i < EFFORT_COUNT; i++) {
        ops[i] = *opscope_at(comparison->bundles[i].instance, 0);
        names[i] = ops[i].plans[opscope_plan_for(&ops[i], m)]->name;
    }
    buffer_printf(table, "| %3zu | %s | %s | ", m, names[CHOSEN_EFFORT], names[EXHAUSTIVE]);
    if (strcmp(names[CHOSEN_EFFORT], names[EXHAUSTIVE]) == 0) {
        buffer_printf(table, "1.000 | the same kernel |\n");
        return OK;
    }
    const size_t repetitions =
        comparison->options->repetitions ? comparison->options->repetitions : DEFAULT_REPETITIONS;
    AUTO_FREE float *ratios = NULL;
    TRY(ALLOCATE(ratios, repetitions));
    for (size_t i = 0; i < repetitions; i++) {
        timing_t times[EFFORT_COUNT];
        TRY(time_interleaved(&comparison->device_context, ops, EFFORT_COUNT, &comparison->copies, m,
                             (timing_options_t){.seconds_per_kernel = seconds_per_kernel}, times));
        ratios[i] = (float)(times[CHOSEN_EFFORT].seconds / times[EXHAUSTIVE].seconds);
    }
    const float median = sort_for_median(ratios, repetitions);
    buffer_printf(table, "%.3f | %.3f to %.3f |\n", median, ratios[repetitions / 4],
                  ratios[repetitions - 1 - repetitions / 4]);
    return OK;
}

static status_t compare_efforts(const study_options_t *options, const bench_case_t *bench_case,
                                weight_shape_t shape, size_t threads) {
    SCOPED(effort_comparison_free) effort_comparison_t comparison = {
        options, bench_case, shape, .batches = tuned_batches(options)};
    device_t cpu;
    TRY(cpu_platform.find_device(0, threads, &cpu));
    TRY(device_context_open(&cpu_platform, &cpu, &comparison.device_context));
    for (size_t i = 0; i < EFFORT_COUNT; i++)
        TRY(tune(&comparison, i));
    const opscope_op *op = opscope_at(comparison.bundles[CHOSEN_EFFORT].instance, 0);
    TRY(weight_copies_create(op->weights, op->record->data_size, cpu.cache_bytes,
                             &comparison.copies));
    SCOPED(buffer_free) buffer_t table = {0};
    for (size_t i = 0; i < comparison.batches.count; i++)
        TRY(write_time_ratio(&comparison, comparison.batches.sizes[i], &table));
    TRY(buffer_status(&table));
    const double chosen_seconds = comparison.bundles[CHOSEN_EFFORT].seconds,
                 exhaustive_seconds = comparison.bundles[EXHAUSTIVE].seconds;
    log_clear();
    printf("\n%zu x %zu, %s, threads = %zu: %.1f s against %.1f s exhaustive, or %.2f (limit "
           "0.20).\n\n"
           "| M | kernel | exhaustive's | time over exhaustive's (limit 1.03) | quartiles |\n"
           "|--:|---|---|--:|---|\n%s",
           shape.n, shape.k, comparison.name.text, threads, chosen_seconds, exhaustive_seconds,
           chosen_seconds / exhaustive_seconds, table.data);
    fflush(stdout);
    return OK;
}

static status_t compare_efforts_at_each_shape(const study_options_t *options,
                                              const bench_case_t *bench_case) {
    const weight_shapes_t *shapes = options->shapes.count ? &options->shapes : &default_shapes;
    const batch_list_t threads = options->threads.count ? options->threads : (batch_list_t){1, {1}};
    for (size_t i = 0; i < shapes->count; i++)
        for (size_t j = 0; j < threads.count; j++)
            TRY(compare_efforts(options, bench_case, shapes->items[i], threads.sizes[j]));
    return OK;
}

/* Each takes minutes, so only the first format is tried unless --format names some. */
status_t study_search(const study_options_t *options) {
    size_t tried = 0;
    for (const bench_case_t *bench_case = bench_cases;
         bench_case->format && (options->formats.count || !tried); bench_case++) {
        if (!case_is_selected(options, bench_case, false))
            continue;
        TRY(compare_efforts_at_each_shape(options, bench_case));
        tried++;
    }
    return tried ? OK : FAIL(BAD_INPUT, "--format names none of the benchmark's CPU formats");
}
