/* The #define lines that the CUDA and GLSL templates have in common. */
#ifndef GEN_GPU_SOURCE_H
#define GEN_GPU_SOURCE_H

#include "gen/generator.h"

/* Begins the section on the weights, with what does not depend on the target's layout. */
void gpu_define_encoding(buffer_t *out, const encoding_t *encoding);

#endif
