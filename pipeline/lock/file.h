/* A lock file's text. */
#ifndef PIPELINE_LOCK_FILE_H
#define PIPELINE_LOCK_FILE_H

#include "base/digest.h"
#include "base/json.h"

/* Leaves `out` NULL if there is no such file. Anything but a lock file is bad input. */
status_t lock_file_read(const char *name, json_t **out);

/* Writes these tensors and devices, and keeps what the file has for other devices as far as it
 * still serves a tensor. A file that would say the same is not touched. */
status_t lock_file_update(const char *name, digest_t order, json_t *tensors, json_t *devices,
                          bool *has_changed);

#endif
