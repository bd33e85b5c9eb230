/* Reads the public calls' arguments. */
#include "libpack/calls.h"

#include "runtime/sized.h"

opscope_status read_pack_options(const opscope_pack_options *options, opscope_pack_options *out) {
    *out = (opscope_pack_options){0};
    return options
               ? read_sized(out, sizeof *out, options, SIZE_THROUGH(opscope_pack_options, io_types),
                            "opscope_pack_options")
               : OPSCOPE_OK;
}

opscope_status read_floats(const opscope_floats *floats, opscope_floats *out) {
    if (!floats)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "`floats` is a null pointer");
    return read_sized(out, sizeof *out, floats, SIZE_THROUGH(opscope_floats, transposed),
                      "opscope_floats");
}

opscope_status read_codes(const opscope_codes *codes, opscope_codes *out) {
    if (!codes)
        return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "`codes` is a null pointer");
    return read_sized(out, sizeof *out, codes, SIZE_THROUGH(opscope_codes, column_scales),
                      "opscope_codes");
}

status_t run_with_options(const opscope_pack_options *options, status_t (*body)(void *context),
                          void *context) {
    const executor_t executor = {options->parallel_for, options->parallel_context};
    const executor_t *previous = parallel_set_executor(&executor);
    const status_t status = body(context);
    parallel_set_executor(previous);
    return status;
}
