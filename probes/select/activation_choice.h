/* The choice of how X is rounded. */
#ifndef PROBES_SELECT_ACTIVATION_CHOICE_H
#define PROBES_SELECT_ACTIVATION_CHOICE_H

#include "probes/select/format_search.h"

/* For a choice that has its format and its errors. It may raise the judged one. */
status_t choose_activations(format_search_t *state);

#endif
