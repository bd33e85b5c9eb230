/* Names for files and folders that are still being written. Their writer holds a lock, which ends
 * with it, so any later run can tell what a dead one left from what a live one is using. */
#ifndef BASE_TEMP_FILES_H
#define BASE_TEMP_FILES_H

#include <sys/stat.h>

#include "base/files.h"

/* A name in `folder` that nothing has. It never begins with '-'. */
status_t temp_name(const char *folder, path_t *out);

typedef enum { LOCK_HELD, LOCK_LOST, LOCK_UNSUPPORTED } lock_outcome_t;

/* Locks, without waiting, a file that was opened for writing as `name`. The lock is lost if
 * another has it, or if the file has lost that name: a sweep can come between making and locking.
 */
lock_outcome_t temp_lock(int descriptor, const char *name);
bool temp_has_name(int descriptor, const char *name);

/* Removes the files that dead writers left in `folder`. The folders that have such names go to
 * `visit`, if it is not NULL. */
typedef void temp_folder_visitor_t(const char *folder, const char *name, const struct stat *facts);
void temp_remove_stale(const char *folder, temp_folder_visitor_t *visit);

#endif
