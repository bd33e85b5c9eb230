/* Writes progress and warnings. */
#include "base/log.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/status.h"

static log_level_t current_level = LOG_NORMAL;
static bool bar_is_shown;
static double start_time;

__attribute__((constructor)) static void record_start_time(void) {
    start_time = clock_seconds();
}

void log_set_level(log_level_t level) {
    current_level = level;
}

bool log_is_verbose(void) {
    return current_level == LOG_VERBOSE;
}

void log_clear(void) {
    if (bar_is_shown)
        fputs("\r\033[K", stderr);
    bar_is_shown = false;
}

/* A name from a file may hold a newline. Lines after the first are marked, so that none can pass
 * for a message of its own, or for a command to a CI system. */
static void write_message(const char *prefix, char *text) {
    make_printable(text);
    log_clear();
    for (const char *line; (line = strsep(&text, "\n")); prefix = "| ")
        if (*line || text)
            fprintf(stderr, "%s%s\n", prefix, line);
}

void log_failure(const char *program_name, const char *message) {
    char text[MESSAGE_SIZE + 64];
    snprintf(text, sizeof text, "%s: %s", program_name, message);
    write_message("", text);
}

__attribute__((format(printf, 2, 0))) static void write_line(const char *prefix, const char *format,
                                                             va_list arguments) {
    char line[MESSAGE_SIZE];
    vsnprintf(line, sizeof line, format, arguments);
    write_message(prefix, line);
}

void log_warning(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line("warning: ", format, arguments);
    va_end(arguments);
}

void log_info(const char *format, ...) {
    if (current_level == LOG_QUIET)
        return;
    va_list arguments;
    va_start(arguments, format);
    write_line("note: ", format, arguments);
    va_end(arguments);
}

void log_verbose(const char *format, ...) {
    if (current_level < LOG_VERBOSE)
        return;
    va_list arguments;
    va_start(arguments, format);
    write_line("  ", format, arguments);
    va_end(arguments);
}

/* Replaces the terminal's last line, and never wraps. */
__attribute__((format(printf, 2, 0))) static void redraw(const char *prefix, const char *format,
                                                         va_list arguments) {
    char label[256];
    vsnprintf(label, sizeof label, format, arguments);
    make_printable(label);
    label[strcspn(label, "\n")] = '\0';
    struct winsize window = {0};
    const int columns =
        ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : 80;
    const int label_width = columns - 1 - (int)strlen(prefix);
    fprintf(stderr, "\r\033[K%.*s%.*s", columns - 1, prefix, label_width > 0 ? label_width : 0,
            label);
    bar_is_shown = true;
}

/* Gives nothing in the first second, which is too little to extrapolate from. */
static void describe_time_left(double fraction_done, char *text, size_t size) {
    const double elapsed = clock_seconds() - start_time;
    text[0] = '\0';
    if (elapsed < 1 || fraction_done <= 0 || fraction_done >= 1)
        return;
    const long left = lround(fmin(elapsed * (1 - fraction_done) / fraction_done, 1e6));
    if (left < 3600)
        snprintf(text, size, ", %ld:%02ld left", left / 60, left % 60);
    else
        snprintf(text, size, ", %ld:%02ld:%02ld left", left / 3600, left / 60 % 60, left % 60);
}

void log_progress(double fraction_done, const char *format, ...) {
    enum { WIDTH = 20 };
    static double shown_fraction; /* a prediction may grow, but the bar does not move back */
    if (current_level == LOG_QUIET)
        return;
    shown_fraction = fmax(shown_fraction, fraction_done);
    char left[48], prefix[96];
    describe_time_left(fraction_done, left, sizeof left);
    const bool is_terminal = isatty(STDERR_FILENO);
    if (is_terminal)
        snprintf(prefix, sizeof prefix, "[%-*.*s] %3.0f%%%s  ", WIDTH,
                 (int)(shown_fraction * (int)WIDTH), "####################", 100 * shown_fraction,
                 left);
    else
        snprintf(prefix, sizeof prefix, "[%3.0f%%%s] ", 100 * shown_fraction, left);
    va_list arguments;
    va_start(arguments, format);
    (is_terminal ? redraw : write_line)(prefix, format, arguments);
    va_end(arguments);
}

void log_activity(const char *format, ...) {
    static double last_time;
    const bool is_terminal = isatty(STDERR_FILENO);
    const double now = clock_seconds();
    if (current_level == LOG_QUIET || now < fmax(last_time, start_time) + (is_terminal ? 0.1 : 5))
        return;
    last_time = now;
    va_list arguments;
    va_start(arguments, format);
    (is_terminal ? redraw : write_line)("", format, arguments);
    va_end(arguments);
}
