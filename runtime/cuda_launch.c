/* Launches one step of a plan on a CUDA device. */
#include "runtime/cuda_executor.h"
#include "runtime/failure.h"
#include "runtime/model.h"

enum {
    OVERLAPS_EARLIER_GRID = 6, /* CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION */
    FIRST_DRIVER_TO_CAPTURE_OVERLAP = 12030,
    BAND_TOKENS = 2048, /* of X, which stay in L2 while they meet all of N */
    SWIZZLE_BYTES = 128,
    SWIZZLE_128B = 3, /* a CUtensorMapSwizzle */
    PROMOTE_128B = 2  /* a CUtensorMapL2promotion */
};

/* The input as a matrix of bytes. With one token the stride means nothing, and may be unaligned. */
static cuda_result_t map_input(const cuda_driver_t *driver, const opscope_step *step,
                               const opscope_box *box, const struct opscope_launch *call,
                               cuda_tensor_map_t *out) {
    const uint64_t sizes[] = {box->matrix_bytes, (uint64_t)call->m};
    const uint64_t stride = call->m > 1 ? (uint64_t)call->input_stride * step->input_element_bytes
                                        : schedule_round_up(box->matrix_bytes, 16);
    const uint32_t box_sizes[] = {(uint32_t)box->box_bytes, (uint32_t)step->rows_per_task},
                   every_element[] = {1, 1};
    return driver->encode_tensor_map(
        out, 0, 2, (const char *)call->input + box->first_byte, sizes, &stride, box_sizes,
        every_element, 0, box->box_bytes == SWIZZLE_BYTES ? SWIZZLE_128B : 0, PROMOTE_128B, 0);
}

/* Verification has few tokens, so there bands are narrow. */
static uint64_t band_m_tiles(const opscope_op *op, const opscope_step *step) {
    return op->splits_any_work && !op->keeps_tiles_apart
               ? 2
               : opscope_divide_up(BAND_TOKENS, step->rows_per_task);
}

opscope_status opscope_cuda_launch(const opscope_op *op, const opscope_grid *grid,
                                   const opscope_args *args) {
    const cuda_session_t *session = op->session->state;
    const cuda_driver_t *driver = &session->driver;
    const opscope_step *step = op->plans[grid->plan]->steps[grid->step];
    if (grid->tasks > INT32_MAX)
        return OPSCOPE_FAIL(
            OPSCOPE_INVALID_ARGUMENT,
            "%zu rows of X need more blocks than a grid holds; pass fewer at a time", args->m);
    const opscope_schedule schedule = opscope_schedule_step(op, step, grid->tasks);
    struct opscope_cuda_launch parameter = {.call = grid->launch.call,
                                            .band_m_tiles = band_m_tiles(op, step),
                                            .partial_sums = grid->partial_sums,
                                            .counter_tag = session->counter_tag,
                                            .streamed_tiles = schedule.streamed_tiles};
    for (size_t i = 0; i < OPSCOPE_CONSTANT_COUNT; i++)
        parameter.constants[i] = step->constants[i];
    cuda_launch_attribute_t overlap = {.id = OVERLAPS_EARLIER_GRID, .value = {1}};
    const cuda_launch_config_t config = {.grid = {(unsigned)schedule.blocks, 1, 1},
                                         .block = {(unsigned)step->block_threads, 1, 1},
                                         .shared_bytes = (unsigned)step->shared_bytes,
                                         .stream = args->stream,
                                         .attributes = &overlap,
                                         .attribute_count =
                                             step->flags & OPSCOPE_STEP_WAITS_FOR_INPUT &&
                                             driver->version >= FIRST_DRIVER_TO_CAPTURE_OVERLAP};

    OPSCOPE_TRY(opscope_cuda_enter(session));
    cuda_tensor_map_t maps[OPSCOPE_BOX_COUNT];
    cuda_result_t result = 0;
    for (size_t i = 0; step->flags & OPSCOPE_STEP_MAPS_INPUT && i < OPSCOPE_BOX_COUNT; i++)
        if (result == 0 && step->boxes[i].box_bytes)
            result = map_input(driver, step, &step->boxes[i], &parameter.call, &maps[i]);
    /* The driver reads only as many parameters as the kernel has. */
    if (result == 0)
        result = driver->launch(&config, opscope_cuda_function(op, grid),
                                (void *[]){&parameter, &maps[0], &maps[1]}, NULL);
    opscope_cuda_leave(session);
    return opscope_cuda_check(driver, result, "launch a kernel");
}
