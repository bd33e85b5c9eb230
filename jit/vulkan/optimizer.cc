/* Runs SPIRV-Tools' passes. */
#include "jit/vulkan/optimizer.h"

#include <algorithm>
#include <cstdlib>
#include <spirv-tools/optimizer.hpp>

static uint32_t *run(const spvtools::Optimizer &optimizer, const uint32_t *words, size_t *count) {
    spvtools::OptimizerOptions options;
    options.set_run_validator(false);
    std::vector<uint32_t> changed;
    if (!optimizer.Run(words, *count, &changed, options))
        return nullptr;
    *count = changed.size();
    auto *copy = static_cast<uint32_t *>(std::malloc(*count * sizeof *words));
    if (copy)
        std::copy(changed.begin(), changed.end(), copy);
    return copy;
}

/* These leave one function in SSA form with no dead branches, which is what weaker drivers need.
 * Loops keep their hints: they are unrolled by the driver, which knows the specialization
 * constants.
 */
uint32_t *spirv_optimize(const uint32_t *words, size_t *count) try {
    spvtools::Optimizer optimizer(SPV_ENV_VULKAN_1_1);
    if (!optimizer.RegisterPassesFromFlags(
            {"--strip-debug", "--eliminate-dead-branches", "--eliminate-dead-functions",
             "--merge-return", "--inline-entry-points-exhaustive", "--eliminate-dead-functions",
             "--private-to-local", "--eliminate-local-single-block",
             "--eliminate-local-single-store", "--scalar-replacement", "--ssa-rewrite", "--ccp",
             "--eliminate-dead-branches", "--merge-blocks", "--simplify-instructions",
             "--redundancy-elimination", "--eliminate-dead-code-aggressive"}))
        return nullptr;
    return run(optimizer, words, count);
} catch (const std::bad_alloc &) {
    return nullptr;
}

uint32_t *spirv_freeze(const uint32_t *words, size_t *count, const uint32_t *values,
                       uint32_t value_count) try {
    std::unordered_map<uint32_t, std::vector<uint32_t>> by_id;
    for (uint32_t id = 0; id < value_count; id++)
        by_id[id] = {values[id]};
    spvtools::Optimizer optimizer(SPV_ENV_VULKAN_1_1);
    optimizer.RegisterPass(spvtools::CreateSetSpecConstantDefaultValuePass(by_id))
        .RegisterPass(spvtools::CreateFreezeSpecConstantValuePass())
        .RegisterPass(spvtools::CreateFoldSpecConstantOpAndCompositePass());
    return run(optimizer, words, count);
} catch (const std::bad_alloc &) {
    return nullptr;
}
