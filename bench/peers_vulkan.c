/* The contests through Vulkan, each against ggml or else our untiled kernel. */
#include <stdio.h>

#include "base/log.h"
#include "bench/comparison.h"
#include "runtime/cpu.h"

enum { USUAL_ROUNDS = 9 };

static status_t add_contest(shape_comparisons_t *subject, const bench_case_t *row,
                            const device_t *gpu) {
    const synthetic_weights_t *weights;
    TRY(synthetic_set_get(&subject->shelf, row->kind, &weights));
    timing_entry_t *ours = &subject->all.entries[subject->all.count++],
                   *peer = &subject->all.entries[subject->all.count++];
    ours->weights = peer->weights = &weights->values;
    subject->contests[subject->count++] =
        (peer_comparison_t){{.entry = ours}, 1, {{.entry = peer}}};
    opscope_request_t request = cpu_request(subject->options, row, weights,
                                            &subject->options->batches, opscope_cpu_count());
    request.target = "vulkan";
    request.device = gpu->number;
    TRY(open_opscope_gpu(&request, false, &ours->side));
    TRY(warn_if_unavailable(open_ggml(row->ggml_type, peer->weights, gpu, &peer->side)));
    return peer->side.call ? OK : open_opscope_gpu(&request, true, &peer->side);
}

static status_t compare_at_shape(const study_options_t *options, weight_shape_t shape,
                                 const device_t *gpu) {
    printf("\n%zu x %zu through Vulkan on %s.\n", shape.rows, shape.cols, gpu->name);
    SCOPED(shape_comparisons_free) shape_comparisons_t subject = {
        options, .shelf = {.folder = options->folder, .shape = shape}};
    for (const bench_case_t *row = bench_cases; row->format; row++)
        if (case_is_selected(options, row, true))
            TRY(add_contest(&subject, row, gpu));
    for (size_t i = 0; i < options->batches.count; i++) {
        const size_t m = options->batches.sizes[i];
        log_progress((double)i / (double)options->batches.count, "timing M = %zu", m);
        TRY(timing_set_measure(&subject.all, shape.rows, shape.cols, m, opscope_cpu_count(),
                               options->rounds ? options->rounds : USUAL_ROUNDS));
        log_clear();
        printf("\nM = %zu.\n", m);
        print_comparisons(&subject, m);
    }
    return OK;
}

/* Unless a shape was given, software rendering gets one that it can finish. */
status_t compare_on_vulkan(const study_options_t *options, const device_t *gpu) {
    const size_t length = gpu->is_software ? 1024 : 4096;
    const shape_list_t shapes =
        options->shapes.count ? options->shapes : (shape_list_t){1, {{length, length}}};
    for (size_t i = 0; i < shapes.count; i++)
        TRY(compare_at_shape(options, shapes.items[i], gpu));
    return OK;
}
