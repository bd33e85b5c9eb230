/* NVRTC, loaded at run time. */
#ifndef JIT_CUDA_NVRTC_H
#define JIT_CUDA_NVRTC_H

#include "base/buffer.h"
#include "base/digest.h"

/* `version` is 13000 for CUDA 13.0. With no NVRTC, UNAVAILABLE says how to get it. */
status nvrtc_identify(digest *identity, unsigned *version);

typedef struct {
    buffer cubin, ptx;
    buffer log; /* with what ptxas -v says */
    unsigned version;
} nvrtc_output;

/* `flags` ends with NULL. A source that does not compile is CHECK_FAILED. */
status nvrtc_compile(const char *source, const char *const *flags, nvrtc_output *out);
void nvrtc_output_free(nvrtc_output *output);

#endif
