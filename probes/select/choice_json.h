/* A format choice as JSON members of a report's tensor, which is also how the cache keeps it. */
#ifndef PROBES_SELECT_CHOICE_JSON_H
#define PROBES_SELECT_CHOICE_JSON_H

#include "base/json.h"
#include "probes/select/choice.h"

/* NULL if memory ran out. The candidates' results are under "nominees". */
json_t *choice_to_json(const format_choice_t *choice, size_t rows, size_t cols);

/* Restores what choice_replay() and the tuner need; the rest is only for reading. */
bool choice_from_json(const json_t *members, format_choice_t *out);

#endif
