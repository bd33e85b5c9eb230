/* The contests through Vulkan, each against ggml or else our untiled kernel. */
#include <stdio.h>

#include "base/log.h"
#include "bench/comparison.h"
#include "runtime/cpu.h"

enum { USUAL_ROUNDS = 9 };

static status_t add_contest(meeting_t *subject, const pairing_t *row, const device_t *gpu) {
    const sample_weights_t *weights;
    TRY(shelf_take(&subject->shelf, row->kind, &weights));
    entry_t *ours = &subject->all.entries[subject->all.count++],
            *peer = &subject->all.entries[subject->all.count++];
    ours->weights = peer->weights = &weights->values;
    subject->contests[subject->count++] = (contest_t){{.entry = ours}, 1, {{.entry = peer}}};
    our_request_t request = cpu_request(subject->options, row, weights, &subject->options->batches,
                                        opscope_cpu_count());
    request.target = "vulkan";
    request.device = gpu->number;
    TRY(open_ours_on_gpu(&request, false, &ours->side));
    TRY(optional(open_ggml(row->ggml_type, peer->weights, gpu, &peer->side)));
    return peer->side.call ? OK : open_ours_on_gpu(&request, true, &peer->side);
}

static status_t compare_at_shape(const study_options_t *options, dimensions_t shape,
                                 const device_t *gpu) {
    printf("\n%zu x %zu through Vulkan on %s.\n", shape.rows, shape.cols, gpu->name);
    SCOPED(meeting_free) meeting_t subject = {options,
                                              .shelf = {.folder = options->folder, .shape = shape}};
    for (const pairing_t *row = pairings; row->format; row++)
        if (is_wanted(options, row, true))
            TRY(add_contest(&subject, row, gpu));
    for (size_t i = 0; i < options->batches.count; i++) {
        const size_t m = options->batches.sizes[i];
        log_progress((double)i / (double)options->batches.count, "timing M = %zu", m);
        TRY(lineup_measure(&subject.all, shape.rows, shape.cols, m, opscope_cpu_count(),
                           options->rounds ? options->rounds : USUAL_ROUNDS));
        log_clear();
        printf("\nM = %zu.\n", m);
        print_contests(&subject, m);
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
