/* The studies of our kernels beside their peers, the machine's limits and our other kernels. */
#include "bench/comparison.h"
#include "pipeline/pipeline.h"

static status_t compare_on(const study_options_t *options, const char *name) {
    const target_t *target;
    TRY(target_find(name, &target));
    if (target->platform->target == OPSCOPE_CPU)
        return compare_on_cpu(options, &peers_study);
    if (target->platform->target == OPSCOPE_CUDA)
        return FAIL(BAD_INPUT, "CUDA is timed by the GPU kit; use --target cpu or vulkan");
    device_t gpu;
    TRY(target->platform->find_device(options->device, 0, &gpu));
    return compare_on_vulkan(options, &gpu);
}

status_t study_peers(const study_options_t *options) {
    study_options_t filled = *options;
    if (!filled.batches.count) {
        filled.batches = peers_study.batches;
        if (!filled.untuned_batches.count)
            filled.untuned_batches = (batch_list_t){3, {2, 4, 16}};
    }
    for (size_t i = 0; i < filled.targets.count; i++)
        TRY(compare_on(&filled, filled.targets.items[i]));
    if (filled.targets.count)
        return OK;
    TRY(compare_on(&filled, "cpu"));
    return filled.only_tunes ? OK : warn_if_unavailable(compare_on(&filled, "vulkan"));
}

status_t study_formats(const study_options_t *options) {
    return compare_on_cpu(options, &formats_study);
}

status_t study_builtin(const study_options_t *options) {
    return compare_on_cpu(options, &builtin_study);
}
