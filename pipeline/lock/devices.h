/* The devices of a lock file, as the rest of the lock sees them. */
#ifndef PIPELINE_LOCK_DEVICES_H
#define PIPELINE_LOCK_DEVICES_H

#include "pipeline/lock/drift.h"
#include "pipeline/lock/lock.h"

/* The winners that the run takes from the file, or NULL; and those that it records. */
const json_t *locked_winners(const lock_file_t *lock, const tuner_t *tuner);
json_t *recorded_winners(const lock_file_t *lock, const tuner_t *tuner);

void compare_devices(const lock_file_t *lock, drift_t *drift);

#endif
