/* Tells the user what a larger error budget would save. */
#ifndef PROBES_SELECT_ADVICE_H
#define PROBES_SELECT_ADVICE_H

#include "probes/select/choice.h"

/* Sets the advice of a choice whose results are complete. `bits` is the chosen format's bits per
 * weight. */
void set_budget_advice(format_choice_t *choice, size_t cols, double bits, double budget);

/* Whether the advice may quote this narrow format's error, which must then be estimated. */
bool is_advised_format(const format_t *format, size_t cols);

#endif
