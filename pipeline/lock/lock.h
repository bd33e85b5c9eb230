/* A lock file: what a bundle was made from, and which kernels won on each device.
 * docs/reference/ci.md gives its layout.
 *
 * A run notes what it finds. When it is strict, whatever differs from the file has drifted, and
 * that is CHECK_FAILED; otherwise the notes replace what the file says of this run's tensors and
 * devices. With no path, nothing here has any effect. */
#ifndef PIPELINE_LOCK_LOCK_H
#define PIPELINE_LOCK_LOCK_H

#include "tuner/search/search.h"
#include "weights/import/selection.h"

typedef struct {
    const char *path;
    bool is_strict;
    json_t *stored;            /* the file; NULL if there is none yet */
    json_t *tensors, *devices; /* the notes, in the file's layout */
    json_t *bundle;
    const char *twin; /* a tensor whose name is spelled in JSON as an earlier one's is */
    digest order;     /* of the tensors' names */
    json_t *sources;  /* by architecture: the key of the stored device whose winners are used */
} lock_file;

status lock_open(const char *name, bool is_strict, lock_file *out);
void lock_close(lock_file *lock);

/* `calibration` is empty if there is none. */
void lock_note_tensor(lock_file *lock, const layer *subject, digest hash, const char *asked,
                      digest calibration);

typedef struct {
    opscope_type io_types[TARGET_COUNT];
    const size_t *batches;
    size_t batch_count;
    bool names_bundle;
} lock_request;

/* A strict run takes over what the devices of its winners had of failed gates and processors, and
 * the bundle's name unless the user gave one. */
status lock_note_devices(lock_file *lock, tuning *runs, size_t count, const lock_request *asked,
                         short_name *bundle_name);
/* Once every tensor and device is noted. It names all that has drifted so far. */
status lock_require_no_drift(const lock_file *lock);

/* With no `codes`, the file's word for them stands if the tensor is otherwise as it says. */
status lock_note_format(const lock_file *lock, const char *tensor, const format *stored,
                        const encoded *codes);
/* Whether every tensor's codes are known. */
bool lock_is_complete(const lock_file *lock);

/* Puts the file's winner in `result`, if it was found with these tools and enough effort. The
 * cache's times stay only if they are of the same kernel. */
status lock_pin(const lock_file *lock, const tuning *run, const problem *subject, size_t batch,
                search_result *result);
status lock_note_winner(const lock_file *lock, const tuning *run, const problem *subject,
                        size_t batch, const search_result *result);

status lock_save(const lock_file *lock, bool *has_changed);

#endif
