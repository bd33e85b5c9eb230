/* Every problem must have something better than the untuned kernel to choose from. Nothing is
 * compiled. */
#include "base/parallel.h"
#include "gen/cuda/kernel.h"
#include "tests/support/unit.h"
#include "tuner/verify/pairwise.h"

static status_t check_space(const problem_t *problem, size_t batch) {
    SCOPED(search_space_free) search_space_t space = {0};
    TRY(cuda_generator.search_space(problem, batch, &space));
    if (space.count == 0)
        return FAIL(CHECK_FAILED, "no tiling fits");
    cuda_kernel_t kernels[MAX_PARTS];
    for (size_t i = cuda_kernels(problem, &space.candidates[0], kernels); i-- > 0;) {
        const cuda_kernel_t *part = &kernels[i];
        const cuda_instruction_t best =
            tensor_core_operands(&part->shape.encoding, &part->activations, part->x_type,
                                 (tensor_cores_t){.arch = part->arch})
                .instruction;
        if (batch >= 16 && best != CUDA_CORES && part->operands.instruction == CUDA_CORES)
            return FAIL(CHECK_FAILED, "part %zu is left on CUDA cores", i);
    }
    return OK;
}

static status_t check_problems(void *context, size_t first, size_t last) {
    static const size_t shapes[][2] = {{4096, 4096}, {1, 1},          {2880, 2880}, {64, 10944},
                                       {1024, 256},  {262144, 16384}, {4096, 33}};
    static const size_t batches[] = {1, 16, 64, 512};
    for (size_t i = first; i < last; i++) {
        for (size_t j = 0; j < COUNT_OF(batches); j++) {
            problem_t problem = ((const problem_t *)context)[i];
            const size_t *shape = shapes[(i + j) % COUNT_OF(shapes)];
            problem.n = shape[0];
            problem.k = shape[1];
            problem.arch = &cuda_architectures[(i / 7 + j) % 8];
            short_name_t name = format_storage_name(&problem.format);
            name_append(&name, " at %zu x %zu, M = %zu, on %s", shape[0], shape[1], batches[j],
                        problem.arch->name);
            TRY(with_context(name.text, check_space(&problem, batches[j])));
        }
    }
    return OK;
}

static void every_problem_has_cuda_tilings(void **state) {
    static problem_t problems[MAX_PAIRWISE_PROBLEMS];
    const size_t count = pairwise_cover(
        (const architecture_t *[]){cuda_architectures, cuda_architectures}, problems);
    assert_ok(parallel_ranges(count, 1, check_problems, problems));
}

const struct CMUnitTest cuda_space_tests[] = {cmocka_unit_test(every_problem_has_cuda_tilings),
                                              {0}};
