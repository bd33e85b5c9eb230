/* The CUDA search spaces, and the schedules of their grids. Nothing is compiled. */
#include <string.h>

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

static void check_schedule(const opscope_stream_k *step, uint64_t tiles, uint64_t sms) {
    const opscope_schedule schedule = opscope_schedule_tiles(step, tiles, sms);
    const uint64_t units = schedule.streamed_tiles * step->k_tiles;
    assert_in_range(schedule.blocks, 1, sms * step->blocks_per_multiprocessor);
    assert_true(schedule.streamed_tiles <= tiles);
    /* Every block has work, the kernel's 32 bits and 8-bit counters hold, and so does the workspace
     * of any larger call. */
    assert_true(schedule.blocks <= (units ? units : tiles));
    assert_true(schedule.blocks * units <= UINT32_MAX);
    if (units) {
        assert_true(schedule.blocks / schedule.streamed_tiles + 2 < 256);
        for (uint64_t more = tiles; more < tiles + 3; more++)
            assert_true(schedule.blocks <= opscope_max_streaming_blocks(step, more, sms));
    }
    const bool can_be_even = step->max_splits > 1 && tiles * step->max_splits >= sms &&
                             step->k_tiles >= 128 && step->k_tiles <= 512;
    if (can_be_even)
        assert_true(opscope_busiest_share(schedule, tiles, sms) * (double)sms <= 8.0 / 7 + 1e-9);
}

static void schedules_are_even_and_fit_the_kernels(void **state) {
    static const uint64_t sm_counts[] = {1, 24, 108, 132}, k_tiles[] = {1, 3, 128, 512, 1 << 20},
                          splits[] = {1, 2, 3, MAX_SPLIT_K}, residencies[] = {1, 3, 14};
    for (size_t i = 0; i < (size_t)4 * 5 * 4 * 3; i++) {
        const opscope_stream_k step = {.k_tiles = k_tiles[i / 4 % 5],
                                       .max_splits = splits[i / 20 % 4],
                                       .blocks_per_multiprocessor = residencies[i / 80]};
        for (uint64_t tiles = 1; tiles < 5000; tiles += 1 + tiles / 100)
            check_schedule(&step, tiles, sm_counts[i % 4]);
    }
}

static problem_t int4_problem(const char *arch, unsigned multiprocessors) {
    problem_t out = {.n = 1024, .k = 4096, .io_type = OPSCOPE_F16, .arch = cuda_architectures};
    while (strcmp(out.arch->name, arch) != 0)
        out.arch++;
    out.multiprocessors = multiprocessors;
    assert_ok(format_parse("int4-g128", &out.format));
    return out;
}

static size_t fewest_blocks(const problem_t *problem) {
    SCOPED(search_space_free) search_space_t space = {0};
    assert_ok(cuda_generator.search_space(problem, 1, &space));
    size_t fewest = SIZE_MAX;
    for (size_t i = 0; i < space.count; i++) {
        cuda_kernel_t kernels[MAX_PARTS];
        cuda_kernels(problem, &space.candidates[i], kernels);
        fewest = min_size(fewest, cuda_schedule(kernels, 1).blocks);
    }
    return fewest;
}

static void candidates_fill_the_sms_that_the_gpu_has(void **state) {
    const problem_t reference = int4_problem("sm_89", 0), small = int4_problem("sm_89", 24);
    assert_in_range(fewest_blocks(&reference), 142 * 7 / 8, 142);
    assert_in_range(fewest_blocks(&small), 21, 24);
}

static size_t count_wgmma(const problem_t *problem, size_t first_candidates) {
    SCOPED(search_space_free) search_space_t space = {0};
    assert_ok(cuda_generator.search_space(problem, 16, &space));
    assert_true(space.count >= first_candidates);
    size_t count = 0;
    for (size_t i = 0; i < first_candidates; i++)
        count += strncmp(space.candidates[i].name, "wgmma", 5) == 0;
    return count;
}

static void a_gpu_races_wgmma_against_mma(void **state) {
    problem_t problem = int4_problem("sm_90a", 0);
    assert_int_equal(count_wgmma(&problem, 20), 20);
    problem.multiprocessors = 132;
    assert_int_equal(count_wgmma(&problem, 2), 1);
    assert_int_equal(count_wgmma(&problem, 20), 10);
    problem.failed_selftests = 1U << selftest_index(MMA_F16, true);
    assert_int_equal(count_wgmma(&problem, 20), 0);
}

static void integer_sums_over_all_of_k_fit_32_bits(void **state) {
    problem_t problem = int4_problem("sm_90a", 0);
    assert_ok(format_parse("int8", &problem.format));
    assert_ok(activations_parse("int8-row", &problem.activations));
    problem.k = INT32_MAX / (128 * 127);
    assert_int_equal(count_wgmma(&problem, 1), 1);
    problem.k++;
    assert_int_equal(count_wgmma(&problem, 1), 0);
}

const struct CMUnitTest cuda_space_tests[] = {
    cmocka_unit_test(every_problem_has_cuda_tilings),
    cmocka_unit_test(schedules_are_even_and_fit_the_kernels),
    cmocka_unit_test(candidates_fill_the_sms_that_the_gpu_has),
    cmocka_unit_test(a_gpu_races_wgmma_against_mma),
    cmocka_unit_test(integer_sums_over_all_of_k_fit_32_bits),
    {0}};
