/* Formats to and from text. A name is what users type and read. A storage name adds the details
 * that fitting settled, as in "int4-g32z,scales=f32,offsets=float", and is kept in weights files.
 */
#ifndef WEIGHTS_FORMATS_NAMES_H
#define WEIGHTS_FORMATS_NAMES_H

#include "weights/formats/format.h"

typedef struct {
    char text[160];
} short_name_t;

/* Takes our names and their equivalents in aliases.h, in any case. For another tool's format that
 * has no equivalent, the failure names the nearest. */
status_t format_parse(const char *name, format_t *out);
short_name_t format_name(const format_t *format);

status_t format_parse_storage(const char *name, format_t *out);
short_name_t format_storage_name(const format_t *format);
bool same_storage(const format_t *a, const format_t *b);

/* Whether a parsed name, which may leave the rank or the type of 2:4 values open, fits `format`.
 */
bool format_matches_name(const format_t *format, const format_t *name);

/* In ASCII, whatever the locale of a program that links libopscope-pack. */
short_name_t lower_case(const char *name);

__attribute__((format(printf, 2, 3))) void name_append(short_name_t *name, const char *pattern,
                                                       ...);

#endif
