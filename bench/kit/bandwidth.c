/* Measures read bandwidth, which is the limit for small batches. */

#include "base/random.h"
#include "bench/kit/comparisons.h"
#include "tuner/worker/loaded_plan.h"

enum { THREADS = 256, LOADS = 8, BLOCK_BYTES = 16 * LOADS * THREADS };

/* Its parameter has the size of opscope_cuda_launch, and the weights and the output in place. */
static const char source[] =
    "struct Launch { const uint4 *weights; void *input; unsigned *output; char rest[%1$zu]; };\n"
    "extern \"C\" __global__ void read_all(const Launch launch) {\n"
    "    const uint4 *chunks = launch.weights + (size_t)blockIdx.x * %2$d * %3$d + threadIdx.x;\n"
    "    unsigned sum = 0;\n"
    "    for (int i = 0; i < %2$d; i++) {\n"
    "        const uint4 chunk = chunks[i * %3$d];\n"
    "        sum += chunk.x ^ chunk.y ^ chunk.z ^ chunk.w;\n"
    "    }\n"
    "    if (sum == 0x5bd1e995) *launch.output = sum; /* so that the loads stay */\n"
    "}\n";

status_t measure_bandwidth(const device_context_t *device_context,
                           const standalone_tuner_t *standalone, size_t bytes, double *rate) {
    const size_t blocks = divide_up(bytes, BLOCK_BYTES);
    SCOPED(library_plan_free) library_plan_t plan = {.arch = standalone->tuner.arch,
                                                     .generated.unit_count = 1};
    plan.generated.descriptor = (plan_descriptor_t){.step_count = 1,
                                                    .steps = {{.output = {OPSCOPE_Y, 0, 0},
                                                               .rows_per_task = 1,
                                                               .column_tasks = blocks,
                                                               .block_threads = THREADS}},
                                                    .symbols = {"read_all"},
                                                    .row_multiple = 1};
    buffer_printf(&plan.generated.sources[0], source,
                  sizeof(struct opscope_cuda_launch) - 3 * sizeof(void *), LOADS, THREADS);
    TRY(buffer_status(&plan.generated.sources[0]));
    TRY(compile_plan(standalone->tuner.tools, &plan));
    SCOPED(loaded_plan_free) loaded_plan_t loaded = {0};
    TRY(loaded_plan_create(device_context, &cuda_backend, &plan, 1, 1, &loaded));

    /* Some memory systems compress zeros. */
    SCOPED(buffer_free) buffer_t noise = {0};
    uint64_t *words = buffer_extend(&noise, blocks * BLOCK_BYTES);
    TRY(buffer_status(&noise));
    rng_t random = {1};
    for (size_t i = 0; i < noise.size / sizeof *words; i++)
        words[i] = random_bits(&random);
    double seconds;
    TRY(time_batches(device_context, &loaded.op, noise.data, noise.size, (const size_t[]){1}, 1,
                     &seconds));
    *rate = (double)noise.size / seconds;
    return OK;
}
