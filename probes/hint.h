/* The rlx-opscope crate's rule of thumb, reported beside the format that measurement chose. */
#ifndef PROBES_HINT_H
#define PROBES_HINT_H

#include "probes/probes.h"
#include "probes/select/choice.h"

typedef struct {
    short_name_t name;
    char difference[320]; /* why the choice is something else; empty if they agree */
} format_hint_t;

format_hint_t format_hint_for(const probe_results_t *probes, size_t cols,
                              const format_choice_t *choice);

#endif
