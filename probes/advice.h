/* What a larger budget would buy. */
#ifndef PROBES_ADVICE_H
#define PROBES_ADVICE_H

#include "probes/choice.h"

/* Sets the advice of a choice that has its verdicts, and takes `bits` for each weight. */
void advise(choice *out, size_t cols, double bits, double budget);

#endif
