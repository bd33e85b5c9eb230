/* Which line of --overrides applies to each tensor. */
#ifndef PIPELINE_OVERRIDES_H
#define PIPELINE_OVERRIDES_H

#include "pipeline/options.h"

/* The options as an override would spell them. */
short_name_t choice_options_name(const choice_options_t *options);

/* Fills `numbers`, which starts as zeros, for each selected tensor: 0 if its settings are
 * `defaults`, or else the number, from 1, of the first override that has them. Every glob must
 * match a layer, selected or not. */
status_t match_overrides(const override_list_t *overrides, const choice_options_t *defaults,
                         const selection_t *tensors, size_t *numbers);

#endif
