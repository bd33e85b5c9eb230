/* What libopscope-pack's public calls share: reading the caller's structs, and failing. */
#ifndef LIBPACK_CALLS_H
#define LIBPACK_CALLS_H

#include "base/parallel.h"
#include "libpack/opscope_pack.h"
#include "runtime/failure.h"

/* Also makes a failure's message opscope_last_error's. */
static inline opscope_status to_public_status(status_t code) {
    if (code == OK)
        return OPSCOPE_OK;
    opscope_set_error("%s", failure_message());
    if (code == UNAVAILABLE)
        return OPSCOPE_UNSUPPORTED;
    return code == SYSTEM_ERROR ? OPSCOPE_SYSTEM_ERROR : OPSCOPE_INVALID_ARGUMENT;
}

/* NULL gives the defaults. */
opscope_status read_pack_options(const opscope_pack_options *options, opscope_pack_options *out);

opscope_status read_floats(const opscope_floats *floats, opscope_floats *out);
opscope_status read_codes(const opscope_codes *codes, opscope_codes *out);

/* Calls body(context), with its parallel loops on the caller's threads. */
status_t run_with_options(const opscope_pack_options *options, status_t (*body)(void *context),
                          void *context);

#endif
