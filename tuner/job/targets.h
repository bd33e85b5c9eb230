/* The targets that this build has, and their architectures. */
#ifndef TUNER_JOB_TARGETS_H
#define TUNER_JOB_TARGETS_H

#include "tuner/search/tuning.h"
#include "weights/files/selection.h"

enum { MOST_ARCHITECTURES = 8 };

status target_find(const char *name, const target **found);

/* Those named, best first; with no names, the best that the device runs. Returns through `count`.
 */
status target_architectures(const target *subject, const device *present, const text_list *names,
                            const architecture *found[MOST_ARCHITECTURES], size_t *count);

/* For main(): if this process was started as a worker, serves and exits. */
void serve_if_worker(int argc, char **argv);

#endif
