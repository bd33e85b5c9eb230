/* Formats to and from text. A name is what users type and read. A storage name adds the details
 * that fitting settled, as in "int4-g32z,scales=f32,offsets=float", and is kept in weights files.
 */
#ifndef WEIGHTS_FORMATS_NAMES_H
#define WEIGHTS_FORMATS_NAMES_H

#include "weights/formats/format.h"

typedef struct {
    char text[160];
} short_name;

status format_parse(const char *name, format *out);
short_name format_name(const format *subject);

status format_parse_storage(const char *name, format *out);
short_name format_storage_name(const format *subject);
bool same_storage(const format *a, const format *b);

/* Whether a parsed name, which may leave the rank or the type of 2:4 values open, fits `subject`.
 */
bool format_goes_by(const format *subject, const format *name);

__attribute__((format(printf, 2, 3))) void name_append(short_name *name, const char *pattern, ...);

#endif
