/* Compares our Vulkan kernels with ggml's, or where it has none with our untuned kernel. */
#include <stdio.h>

#include "base/log.h"
#include "bench/comparison.h"
#include "runtime/cpu.h"

enum { DEFAULT_REPETITIONS = 9 };

static status_t add_comparison(shape_comparisons_t *at_shape, const bench_case_t *bench_case,
                               const device_t *gpu) {
    const synthetic_weights_t *weights;
    TRY(synthetic_set_get(&at_shape->weight_set, bench_case, &weights));
    timing_entry_t *ours = &at_shape->timings.entries[at_shape->timings.count++],
                   *peer = &at_shape->timings.entries[at_shape->timings.count++];
    ours->weights = peer->weights = &weights->values;
    at_shape->comparisons[at_shape->count++] =
        (peer_comparison_t){{.entry = ours}, 1, {{.entry = peer}}};
    opscope_request_t request = cpu_request(at_shape->options, bench_case, weights,
                                            &at_shape->options->batches, opscope_cpu_count());
    request.target = "vulkan";
    request.device = gpu->number;
    TRY(open_opscope_gpu(&request, false, &ours->implementation));
    TRY(warn_if_unavailable(
        open_ggml(bench_case->ggml_type, peer->weights, gpu, false, &peer->implementation)));
    return peer->implementation.call ? OK : open_opscope_gpu(&request, true, &peer->implementation);
}

static status_t compare_at_shape(const study_options_t *options, weight_shape_t shape,
                                 const device_t *gpu) {
    printf("\n%zu x %zu through Vulkan on %s.\n", shape.n, shape.k, gpu->name);
    SCOPED(shape_comparisons_free) shape_comparisons_t at_shape = {
        options, .weight_set = {.folder = options->folder, .shape = shape}};
    for (const bench_case_t *bench_case = bench_cases; bench_case->format; bench_case++)
        if (case_is_selected(options, bench_case, true))
            TRY(add_comparison(&at_shape, bench_case, gpu));
    for (size_t i = 0; i < options->batches.count; i++) {
        const size_t m = options->batches.sizes[i];
        log_progress((double)i / (double)options->batches.count, "timing M = %zu", m);
        TRY(timing_set_measure(&at_shape.timings, shape.n, shape.k, m, opscope_cpu_count(),
                               options->repetitions ? options->repetitions : DEFAULT_REPETITIONS));
        log_clear();
        printf("\nM = %zu.\n", m);
        print_comparisons(&at_shape, m);
    }
    return OK;
}

/* Unless a shape was given, software rendering gets one that it can finish. */
status_t compare_on_vulkan(const study_options_t *options, const device_t *gpu) {
    const size_t length = gpu->is_software ? 1024 : 4096;
    const weight_shapes_t shapes =
        options->shapes.count ? options->shapes : (weight_shapes_t){1, {{length, length}}};
    for (size_t i = 0; i < shapes.count; i++)
        TRY(compare_at_shape(options, shapes.items[i], gpu));
    return OK;
}
