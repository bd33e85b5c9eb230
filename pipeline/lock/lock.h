/* A lock file: what a bundle was made from, and which kernels won on each device.
 * docs/reference/ci.md gives its layout.
 *
 * A run records what it finds. If the lock is enforced (--locked), any difference from the file is
 * drift, and CHECK_FAILED. Otherwise the records replace what the file says of this run's tensors
 * and devices. With no path, nothing here has any effect. */
#ifndef PIPELINE_LOCK_LOCK_H
#define PIPELINE_LOCK_LOCK_H

#include "tuner/search/search.h"
#include "weights/import/selection.h"

typedef struct {
    const char *path;
    bool is_enforced;
    json_t *stored;            /* the file; NULL if there is none yet */
    json_t *tensors, *devices; /* this run's records, in the file's layout */
    json_t *bundle;
    const char *ambiguous_name; /* a tensor whose name is spelled in JSON as an earlier one's is */
    digest_t order;             /* of the tensors' names */
    json_t
        *winner_sources; /* by architecture: the key of the stored device whose winners are used */
} lock_file_t;

status_t lock_open(const char *name, bool is_enforced, lock_file_t *out);
void lock_close(lock_file_t *lock);

/* `calibration` is empty if there is none. */
void lock_record_tensor(lock_file_t *lock, const layer_t *layer, digest_t hash,
                        const char *options_name, digest_t calibration);

typedef struct {
    opscope_type io_types[TARGET_COUNT];
    const size_t *batches;
    size_t batch_count;
    bool has_bundle_name;
} lock_settings_t;

/* If the lock is enforced, each tuner takes the failed self-tests and multiprocessor count of the
 * device that its winners come from, and the bundle takes the locked name unless the user gave one.
 */
status_t lock_record_devices(lock_file_t *lock, tuner_t *tuners, size_t count,
                             const lock_settings_t *settings, short_name_t *bundle_name);
/* Call it once every tensor and device is recorded. It names all drift so far. */
status_t lock_require_no_drift(const lock_file_t *lock);

/* With no `codes`, the file's hash of them is kept if the rest of the tensor's entry is unchanged.
 */
status_t lock_record_format(const lock_file_t *lock, const char *tensor, const format_t *format,
                            const encoded_t *codes);
/* Whether every tensor's codes are known. */
bool lock_is_complete(const lock_file_t *lock);

/* Puts the file's winner in `result`, if it was found with these tools and enough effort. The
 * cache's times stay only if they are of the same kernel. */
status_t lock_lookup_winner(const lock_file_t *lock, const tuner_t *tuner, const problem_t *problem,
                            size_t batch, effort_t min_effort, search_result_t *result);
status_t lock_record_winner(const lock_file_t *lock, const tuner_t *tuner, const problem_t *problem,
                            size_t batch, const search_result_t *result);

status_t lock_save(const lock_file_t *lock, bool *has_changed);

#endif
