/* What a larger budget would buy. */
#ifndef PROBES_SELECT_ADVICE_H
#define PROBES_SELECT_ADVICE_H

#include "probes/select/choice.h"

/* Sets the advice of a choice that has its verdicts, and takes `bits` for each weight. */
void set_budget_advice(format_choice_t *out, size_t cols, double bits, double budget);

#endif
