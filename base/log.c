/* Writes progress and warnings. */
#include "base/log.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/status.h"

static log_level current_level = LOG_NORMAL;
static bool bar_is_shown;

void log_set_level(log_level level) {
    current_level = level;
}

void make_printable(char *text) {
    for (char *c = text; *c; c++)
        if (((unsigned char)*c < ' ' && *c != '\n') || *c == 127)
            *c = '?';
}

void log_clear(void) {
    if (bar_is_shown)
        fputs("\r\033[K", stderr);
    bar_is_shown = false;
}

__attribute__((format(printf, 2, 0))) static void write_line(const char *prefix, const char *format,
                                                             va_list arguments) {
    char line[MESSAGE_SIZE];
    vsnprintf(line, sizeof line, format, arguments);
    make_printable(line);
    log_clear();
    fprintf(stderr, "%s%s\n", prefix, line);
}

void log_warning(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line("warning: ", format, arguments);
    va_end(arguments);
}

void log_note(const char *format, ...) {
    if (current_level == LOG_QUIET)
        return;
    va_list arguments;
    va_start(arguments, format);
    write_line("note: ", format, arguments);
    va_end(arguments);
}

void log_detail(const char *format, ...) {
    if (current_level < LOG_VERBOSE)
        return;
    va_list arguments;
    va_start(arguments, format);
    write_line("  ", format, arguments);
    va_end(arguments);
}

__attribute__((format(printf, 2, 0))) static void draw_bar(double done, const char *format,
                                                           va_list arguments) {
    enum { WIDTH = 20, MARGIN = WIDTH + 9 };
    char label[256];
    vsnprintf(label, sizeof label, format, arguments);
    make_printable(label);
    struct winsize window = {0};
    const int columns =
        ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col ? window.ws_col : 80;
    fprintf(stderr, "\r\033[K[%-*.*s] %3.0f%% %.*s", WIDTH, (int)(done * (int)WIDTH),
            "####################", 100 * done, columns > MARGIN ? columns - MARGIN : 0, label);
    bar_is_shown = true;
}

void log_progress(double done, const char *format, ...) {
    if (current_level == LOG_QUIET)
        return;
    va_list arguments;
    va_start(arguments, format);
    if (isatty(STDERR_FILENO))
        draw_bar(done, format, arguments);
    else
        write_line("", format, arguments);
    va_end(arguments);
}
