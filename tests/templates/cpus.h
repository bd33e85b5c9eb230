/* A place to run each instruction set: this CPU, qemu-user, or this CPU with stand_in.h. */
#ifndef TESTS_TEMPLATES_CPUS_H
#define TESTS_TEMPLATES_CPUS_H

#include "tests/support/kernel_check.h"

/* False only for the stand-in's instruction sets, on a CPU without AVX2. */
bool can_try(const architecture_t *arch);

status_t rig_open_for(const architecture_t *arch, rig_t *out);
status_t rig_open_emulated(const architecture_t *arch, rig_t *out);

/* Until it is called with NULL, this thread's rigs compile with the first `old` of each source
 * replaced. */
void plant_fault(const char *old, const char *replacement);

#endif
