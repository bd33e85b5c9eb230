/* NVRTC, loaded at run time. */
#ifndef JIT_CUDA_NVRTC_H
#define JIT_CUDA_NVRTC_H

#include "base/buffer.h"
#include "base/digest.h"

/* `version` is 13000 for CUDA 13.0. With no NVRTC, UNAVAILABLE says how to get it. */
status_t nvrtc_identify(digest_t *identity, unsigned *version);

typedef struct {
    buffer_t cubin, ptx;
    buffer_t log; /* with what ptxas -v says */
    unsigned version;
} nvrtc_output_t;

/* `flags` ends with NULL. A source that does not compile is CHECK_FAILED. */
status_t nvrtc_compile(const char *source, const char *const *flags, nvrtc_output_t *out);
void nvrtc_output_free(nvrtc_output_t *output);

#endif
