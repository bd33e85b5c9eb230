/* The templates that sources are joined from. */
#ifndef GEN_TEMPLATES_H
#define GEN_TEMPLATES_H

#include "base/buffer.h"
#include "base/digest.h"
#include "base/embedded.h"
#include "weights/formats/activations.h"

/* A list like embedded_templates, with names such as "c/skeleton.c". */
typedef embedded_file template_set;

extern const embedded_file embedded_templates[];

/* Appends a template behind a #line marker, so that diagnostics name its own lines. */
void template_append(const template_set *templates, const char *name, buffer *out);

/* Append the #define lines that specialize templates. */
void define_number(buffer *out, const char *name, size_t value);
void define_float(buffer *out, const char *name, float value);

/* How a GPU's templates are to round X. Each language spells floats in its own way. */
typedef void float_definer(buffer *out, const char *name, float value);
void define_rounding(buffer *out, const activations *rounding, float_definer *define_real);

digest templates_digest(const template_set *templates);

#endif
