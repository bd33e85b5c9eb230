/* Progress and warnings, on standard error. */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include "base/text.h"

typedef enum { LOG_QUIET, LOG_NORMAL, LOG_VERBOSE } log_level_t;

void log_set_level(log_level_t level);
bool log_is_verbose(void);

/* Shown at every level. */
__attribute__((format(printf, 1, 2))) void log_warning(const char *format, ...);
/* log_info() is shown unless the level is quiet, and log_verbose() only if it is verbose. */
__attribute__((format(printf, 1, 2))) void log_info(const char *format, ...);
__attribute__((format(printf, 1, 2))) void log_verbose(const char *format, ...);

/* A progress bar on a terminal, and a plain line elsewhere. `fraction_done` is the fraction of the
 * program's run time that has passed, from which the time remaining is estimated. */
__attribute__((format(printf, 2, 3))) void log_progress(double fraction_done, const char *format,
                                                        ...);

/* A status line in place of the bar, for work of unknown length. Off a terminal it is written only
 * every few seconds. */
__attribute__((format(printf, 1, 2))) void log_activity(const char *format, ...);

/* Erases the bar, before other output. */
void log_clear(void);

/* The message that a program ends with. */
void log_failure(const char *program_name, const char *message);

#endif
