/* Scales a few blocks' counters to the grid, and finds the bottleneck. */
#include "tuner/timing/cuda_estimate.h"

#include <math.h>

/* The same on every architecture from sm_75 on, for one multiprocessor. */
enum {
    WARP = 32,
    REGISTER_FILE = 65536,
    REGISTER_GRANULARITY = 8,
    RESERVED_SHARED_BYTES = 1024, /* for each block */
    THREADS_PER_BLOCK_SLOT = 64   /* smaller blocks run out of slots before threads */
};
static const double schedulers = 4, integer_lanes = 64, convert_lanes = 16;
static const double sector_bytes = 32, l1_bytes_per_cycle = 128;

/* Round figures, assumed for every GPU. */
static const double launch_seconds = 2e-6, memory_latency = 6e-7;
static const double fix_up_seconds = 1.5e-6;   /* to store partial sums, count them and read them */
static const double cycles_between_issues = 3; /* of one warp's dependent instructions */
static const double spill_bytes_that_double = 256;

static size_t resident_blocks(const step_profile_t *step, const gpu_traits_t *gpu) {
    const size_t threads = round_up(step->block_threads, WARP);
    const size_t registers = round_up(max_size(step->resources.registers, 1), REGISTER_GRANULARITY);
    size_t blocks = gpu->resident_threads / max_size(threads, THREADS_PER_BLOCK_SLOT);
    blocks = min_size(blocks, REGISTER_FILE / (registers * threads));
    blocks = min_size(blocks, gpu->shared_bytes / (step->shared_bytes + RESERVED_SHARED_BYTES));
    return max_size(blocks, 1);
}

static double per_block(const step_profile_t *step, uint64_t count) {
    return (double)count / (double)step->counters.blocks;
}

static double instructions(const step_profile_t *step, ptxsim_class_t kind) {
    return per_block(step, step->counters.instructions[kind]);
}

/* Moves mostly vanish in machine code. Spills exist only there, so the counters miss them. */
static double issued(const step_profile_t *step) {
    double count = 0;
    for (int kind = 0; kind < PTXSIM_CLASS_COUNT; kind++)
        count += kind == PTXSIM_MOVE ? 0 : instructions(step, (ptxsim_class_t)kind);
    return count * (1 + step->resources.spill_load_bytes / spill_bytes_that_double);
}

/* A type that the GPU lacks is lowered to f16. */
static double tensor_cycles(const step_profile_t *step, const gpu_traits_t *gpu) {
    const ptxsim_counters_t *counts = &step->counters;
    const unsigned half =
        gpu->f16_macs_per_cycle ? gpu->f16_macs_per_cycle : gpu->f32_macs_per_cycle;
    return per_block(step, counts->half_multiply_adds) / half +
           per_block(step, counts->int8_multiply_adds) /
               (gpu->int8_macs_per_cycle ? gpu->int8_macs_per_cycle : half) +
           per_block(step, counts->fp8_multiply_adds) /
               (gpu->fp8_macs_per_cycle ? gpu->fp8_macs_per_cycle : half);
}

static double alu_cycles(const step_profile_t *step, const gpu_traits_t *gpu) {
    const double floats = instructions(step, PTXSIM_FLOAT) + instructions(step, PTXSIM_HALF);
    return (double)WARP * fmax(floats / gpu->f32_macs_per_cycle,
                               fmax(instructions(step, PTXSIM_INTEGER) / integer_lanes,
                                    instructions(step, PTXSIM_CONVERT) / convert_lanes));
}

static double global_bytes(const step_profile_t *step) {
    return sector_bytes *
           per_block(step, step->counters.sectors_read + step->counters.sectors_written);
}

/* The grid ends when its busiest multiprocessor does. */
static void limit_by_units(const step_profile_t *step, const gpu_traits_t *gpu, double max_blocks,
                           step_estimate_t *out) {
    const size_t block_warps = divide_up(step->block_threads, WARP);
    const double warps = fmin(ceil(max_blocks), (double)out->resident_blocks) * (double)block_warps;
    const double cycle = max_blocks / gpu->clock_hertz;
    /* Each scheduler has units of its own, which idle if it has no warp. */
    const double busy_share = fmin(warps / schedulers, 1);
    out->limits[LIMIT_TENSOR] =
        cycle * tensor_cycles(step, gpu) / busy_share * (step->resources.serializes_wgmma ? 2 : 1);
    out->limits[LIMIT_ALU] = cycle * alu_cycles(step, gpu) / busy_share;
    out->limits[LIMIT_ISSUE] =
        cycle * issued(step) / fmin(schedulers, warps / cycles_between_issues);
    /* Global accesses pass through the same banks. */
    out->limits[LIMIT_SHARED] = cycle * (per_block(step, step->counters.shared_wavefronts) +
                                         global_bytes(step) / l1_bytes_per_cycle);
}

static void limit_by_memory(const step_profile_t *step, const gpu_traits_t *gpu,
                            step_estimate_t *out) {
    const double blocks = (double)step->blocks;
    /* The M tiles of one N tile run together, so all but one find their weights in L2. */
    const double weight_bytes = sector_bytes * per_block(step, step->weight_traffic.sectors) *
                                blocks / (double)step->m_tiles;
    out->limits[LIMIT_DRAM] = (weight_bytes + (double)step->io_bytes) / gpu->dram_bandwidth;
    out->limits[LIMIT_L2] = global_bytes(step) * blocks / gpu->l2_bandwidth;
    /* Loads in flight may fill a quarter of a block's registers, or half of its shared memory. */
    const double in_flight = (double)max_size(
        step->block_threads * max_size(step->resources.registers, 1), step->shared_bytes / 2);
    const double trips = sector_bytes * per_block(step, step->counters.sectors_read) / in_flight;
    out->limits[LIMIT_LATENCY] = (double)out->waves * fmax(trips, 1) * memory_latency;
}

step_estimate_t estimate_step(const step_profile_t *step, const gpu_traits_t *gpu) {
    if (step->blocks == 0)
        return (step_estimate_t){0};
    step_estimate_t out = {.resident_blocks = resident_blocks(step, gpu)};
    const double max_blocks = step->busiest_share * (double)step->blocks;
    out.waves = divide_up((size_t)fmax(round(max_blocks), 1), out.resident_blocks);
    limit_by_units(step, gpu, max_blocks, &out);
    limit_by_memory(step, gpu, &out);
    /* Limits overlap, though never perfectly. The 4-norm is near the largest, and still prefers
     * the plan that leaves the others more room. */
    double sum = 0;
    for (size_t i = 0; i < LIMIT_COUNT; i++)
        sum += pow(out.limits[i], 4);
    out.seconds = launch_seconds + pow(sum, 0.25) + (step->cuts_tiles ? fix_up_seconds : 0);
    return out;
}

double estimate_plan(const plan_profile_t *plan, const gpu_traits_t *gpu) {
    double seconds = 0;
    for (size_t i = 0; i < plan->step_count; i++)
        seconds += estimate_step(&plan->steps[i], gpu).seconds;
    return seconds;
}

status_t cuda_estimate_call(const device_context_t *simulator, const opscope_op *op,
                            const library_plan_t *plan, size_t m, double *seconds) {
    enum { BLOCKS_PER_STEP = 2 };
    plan_profile_t profile;
    TRY(profile_plan(simulator, op, plan, m, BLOCKS_PER_STEP, &profile));
    *seconds = estimate_plan(&profile, plan->arch->gpu);
    return OK;
}
