/* The study of our kernels beside their peers, on each target. */
#include "bench/comparison.h"
#include "pipeline/pipeline.h"

static status_t compare_on(const study_options_t *options, const char *name) {
    const target_t *target;
    TRY(target_find(name, &target));
    if (target->platform->target == OPSCOPE_CPU)
        return compare_on_cpu(options);
    if (target->platform->target == OPSCOPE_CUDA)
        return FAIL(BAD_INPUT, "CUDA is timed by the GPU kit; use --target cpu or vulkan");
    device_t gpu;
    TRY(target->platform->find_device(options->device, 0, &gpu));
    return compare_on_vulkan(options, &gpu);
}

status_t study_peers(const study_options_t *options) {
    study_options_t filled = *options;
    if (!filled.batches.count)
        filled.batches = DEFAULT_BATCHES;
    for (size_t i = 0; i < filled.targets.count; i++)
        TRY(compare_on(&filled, filled.targets.items[i]));
    if (filled.targets.count)
        return OK;
    TRY(compare_on(&filled, "cpu"));
    return warn_if_unavailable(compare_on(&filled, "vulkan"));
}
