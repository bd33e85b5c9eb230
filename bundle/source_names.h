/* Names and heads the kernel sources in a library's src/ by what they compute:
 *
 *     avx2-int4-g32_4096x1024_M8_4x16-m16_0123456789ab.c
 *     ARCH-FORMAT_NxK_BATCH_KERNEL[_IofJ][_andCmore]_HASH
 *
 * "2of3" is the second of a plan's three sources. Several plans may share a source, as those for
 * different shapes do on a GPU; it is then named after the first, with "and4more", and its heading
 * lists them all. The hash is of the compiled text, and keeps names unique. Tensors' names appear
 * nowhere, since a kernel serves any tensor of its format and shape. */
#ifndef BUNDLE_SOURCE_NAMES_H
#define BUNDLE_SOURCE_NAMES_H

#include "gen/table.h"

typedef struct {
    /* Without an extension: at most 200 letters, digits and "+-._", the first a letter. */
    buffer_t file_name;
    buffer_t heading; /* a C comment */
} source_label_t;

/* Whether no earlier plan of the library, nor an earlier unit of this one, has the same source. */
bool source_is_first_use(const kernel_library_t *library, const library_plan_t *plan, size_t unit);

status_t source_label_create(const kernel_library_t *library, const library_plan_t *plan,
                             size_t unit, source_label_t *out);
void source_label_free(source_label_t *label);

/* Appends `source` with the heading after its opening block comment, so that the compiler flags
 * stay on the line where build scripts read them. PTX has no such comment, and gets no heading. */
void source_with_heading(const char *source, const source_label_t *label, buffer_t *out);

#endif
