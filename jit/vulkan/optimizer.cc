/* Runs the optimizer. */
#include "jit/vulkan/optimizer.h"

#include <algorithm>
#include <cstdlib>
#include <spirv-tools/optimizer.hpp>

/* These leave one function in SSA form with no dead branches, which is what weaker drivers need.
 * Loops keep their hints: they are unrolled by the driver, which knows the specialization
 * constants.
 */
uint32_t *spirv_optimize(const uint32_t *words, size_t *count) try {
    spvtools::Optimizer optimizer(SPV_ENV_VULKAN_1_1);
    spvtools::OptimizerOptions options;
    options.set_run_validator(false);
    std::vector<uint32_t> optimized;
    if (!optimizer.RegisterPassesFromFlags(
            {"--strip-debug", "--eliminate-dead-branches", "--eliminate-dead-functions",
             "--merge-return", "--inline-entry-points-exhaustive", "--eliminate-dead-functions",
             "--private-to-local", "--eliminate-local-single-block",
             "--eliminate-local-single-store", "--scalar-replacement", "--ssa-rewrite", "--ccp",
             "--eliminate-dead-branches", "--merge-blocks", "--simplify-instructions",
             "--redundancy-elimination", "--eliminate-dead-code-aggressive"}) ||
        !optimizer.Run(words, *count, &optimized, options))
        return nullptr;
    *count = optimized.size();
    auto *copy = static_cast<uint32_t *>(std::malloc(*count * sizeof *words));
    if (copy)
        std::copy(optimized.begin(), optimized.end(), copy);
    return copy;
} catch (const std::bad_alloc &) {
    return nullptr;
}
