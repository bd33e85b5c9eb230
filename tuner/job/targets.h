/* Settles what a job tunes for: each target's compiler and architectures, and the device that each
 * architecture is tried on. */
#ifndef TUNER_JOB_TARGETS_H
#define TUNER_JOB_TARGETS_H

#include "tuner/job/state.h"

/* Fills state->tunings: targets in a fixed order, and each one's best architecture first. The
 * cache and the templates must be open. */
status set_up_targets(job *state);

#endif
