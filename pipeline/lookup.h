/* What the cache and the lock file already know, and what a run tells the lock file. */
#ifndef PIPELINE_LOOKUP_H
#define PIPELINE_LOOKUP_H

#include "pipeline/lock/lock.h"
#include "pipeline/result.h"
#include "pipeline/schedule.h"

/* Records the tensors and devices, and fails if --locked finds drift. That may also replace the
 * bundle's name with the lock file's. */
status_t record_requests(lock_file_t *lock, const request_list_t *requests,
                         short_name_t *bundle_name);

/* Looks up each distinct format and winner, and marks the tensors that have all of theirs as
 * cached. A tensor with no cached format is checked for NaNs, so that bad input fails before any
 * tuning. */
status_t lookup_tensors(const request_list_t *requests, const lock_file_t *lock,
                        const schedule_t *schedule, pipeline_result_t *result);

/* Does nothing if the kernel has a winner. A miss is worth repeating just before a search: another
 * process may have finished it, or the time left may allow a winner of less effort. */
status_t lookup_winner(const lock_file_t *lock, const kernel_request_t *request,
                       const search_limits_t *limits, tuned_kernel_t *kernel);

/* Records a winner in the lock, once, and lists its trials if the table keeps those. */
status_t record_winner(const lock_file_t *lock, const kernel_request_t *request,
                       kernel_table_t *table, tuned_kernel_t *kernel);

#endif
