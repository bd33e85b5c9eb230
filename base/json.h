/* Conveniences over jansson. */
#ifndef BASE_JSON_H
#define BASE_JSON_H

#include <jansson.h>

#include "base/buffer.h"

/* A string from any bytes: JSON must be UTF-8, so a byte that is not is spelled as \xff. */
json_t *json_from_text(const char *text);

/* A number, or null for NaN and the infinities. */
json_t *json_from_number(double value);

/* The named member if it is a string, else "". */
const char *json_text_of(const json_t *object, const char *member);

/* The named member if it is a number, else NaN. */
double json_number_of(const json_t *object, const char *member);

/* An array of the object's values. */
json_t *json_values_of(json_t *object);

/* Appends to the array under a key, which is created if it is missing. */
void json_append_under(json_t *object, const char *key, json_t *value);

/* A copy of the object with its keys in natural order, 2 before 10. */
json_t *json_sorted(json_t *object);

/* Reads a file that people may have edited. Invalid JSON is bad input. */
status_t json_read(const char *name, json_t **out);

/* Whether the named member is this string. */
bool json_has_text(const json_t *object, const char *member, const char *text);

/* Appends indented JSON and a newline. A NULL value is taken for a failed allocation. */
status_t json_append(const json_t *value, buffer_t *out);

#endif
