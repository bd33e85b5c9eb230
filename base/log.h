/* Progress and warnings, on standard error. */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include "base/text.h"

typedef enum { LOG_QUIET, LOG_NORMAL, LOG_VERBOSE } log_level_t;

void log_set_level(log_level_t level);
bool log_is_verbose(void);

/* Shown at every level. */
__attribute__((format(printf, 1, 2))) void log_warning(const char *format, ...);
/* Shown unless the level is quiet, and only if it is verbose. */
__attribute__((format(printf, 1, 2))) void log_info(const char *format, ...);
__attribute__((format(printf, 1, 2))) void log_verbose(const char *format, ...);

/* A bar that is redrawn on a terminal, and a plain line elsewhere. `done` is the share of the
 * program's time that has passed, from which the time remaining follows. */
__attribute__((format(printf, 2, 3))) void log_progress(double done, const char *format, ...);

/* In the bar's place, for work of unknown length. Elsewhere it is written only every few seconds.
 */
__attribute__((format(printf, 1, 2))) void log_activity(const char *format, ...);

/* Erases the bar, before other output. */
void log_clear(void);

/* The message that a program ends with. */
void log_failure(const char *program_name, const char *message);

#endif
