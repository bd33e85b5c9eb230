/* Temporary names for files and folders that are still being written. The writer holds a lock,
 * which is released when it dies, so a later run can tell a stale file from one that is in use. */
#ifndef BASE_TEMP_FILES_H
#define BASE_TEMP_FILES_H

#include <sys/stat.h>

#include "base/files.h"

/* An unused name in `folder`. It never begins with '-'. */
status_t temp_name(const char *folder, path_t *out);

typedef enum { LOCK_HELD, LOCK_LOST, LOCK_UNSUPPORTED } lock_outcome_t;

/* Tries to lock a file that was opened for writing as `name`. LOCK_LOST means that another process
 * has the lock, or that the file no longer has that name: temp_remove_stale() can run between
 * creating and locking. */
lock_outcome_t temp_lock(int descriptor, const char *name);
bool temp_has_name(int descriptor, const char *name);

/* Removes the temporary files that dead writers left in `folder`. Temporary folders are passed to
 * `visit`, if it is not NULL. */
typedef void temp_folder_visitor_t(const char *folder, const char *name, const struct stat *info);
void temp_remove_stale(const char *folder, temp_folder_visitor_t *visit);

#endif
