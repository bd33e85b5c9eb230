/* The JSON files that lie beside a model's tensors. */
#ifndef WEIGHTS_FILES_CONFIGS_H
#define WEIGHTS_FILES_CONFIGS_H

#include "weights/files/tensor_file.h"

/* Looks at its size, its nesting and its number of values, before a parser spends memory on it. */
status_t require_json_within_limits(const mapped_file_t *text);

/* Parses an object as Python writes it, with jansson's `flags`. NaN and the infinities become null,
 * integers past 18 digits become reals, and a byte order mark is ignored. */
status_t config_parse(const mapped_file_t *map, size_t flags, json_t **out);

/* Fills in the file's configs from those that `folder` has. One that cannot be read is an error if
 * `is_strict`, and otherwise a warning and the file's config_problem. */
status_t configs_read(const char *folder, bool is_strict, tensor_file_t *file);

#endif
