/* Narrows many globs to the few that may match a name, so that a line for each of a model's layers
 * does not cost the square of their number. */
#ifndef PIPELINE_GLOBS_H
#define PIPELINE_GLOBS_H

#include "base/json.h"
#include "weights/formats/names.h"

/* A glob's clues are its runs of plain text, which every name that it matches must contain. */
typedef struct {
    json_t *by_clue;                       /* lists of places; each glob is under its rarest clue */
    bool has_length[sizeof(short_name_t)]; /* whether some key there has */
} glob_index_t;

status_t glob_index_create(const char *const *globs, size_t count, glob_index_t *out);
void glob_index_free(glob_index_t *subject);

/* Appends the place of every glob that matches `name` or equals it, among some that do not. They
 * come in no order, and may repeat. */
status_t glob_candidates(const glob_index_t *index, const char *name, json_t *places);

#endif
