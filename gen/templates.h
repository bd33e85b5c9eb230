/* The templates that kernel sources are concatenated from, and the macros that specialize them. */
#ifndef GEN_TEMPLATES_H
#define GEN_TEMPLATES_H

#include "base/buffer.h"
#include "base/digest.h"
#include "base/embedded.h"
#include "weights/formats/activations.h"

/* A list like embedded_templates, with names such as "c/gemm.c". */
typedef embedded_file_t template_set_t;

extern const embedded_file_t embedded_templates[];

/* Appends a template behind a #line marker, so that diagnostics name its own lines. */
void template_append(const template_set_t *templates, const char *name, buffer_t *out);

/* Append the #define lines that specialize templates. */
void define_number(buffer_t *out, const char *name, size_t value);
void define_float(buffer_t *out, const char *name, float value);

/* Defines the X_ macros, which say how X is quantized. Each language spells floats in its own way.
 */
typedef void float_definer_t(buffer_t *out, const char *name, float value);
void define_x_quantization(buffer_t *out, const activations_t *activations,
                           float_definer_t *define_real);

digest_t templates_digest(const template_set_t *templates);

#endif
