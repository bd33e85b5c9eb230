/* Text from outside: names, paths, and files that people edit. It is taken for UTF-8 in every
 * locale, but a name or a path may be any bytes. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "base/buffer.h"

typedef struct {
    uint32_t code;
    size_t length; /* in bytes */
    bool is_valid; /* if not, this is one byte, and `code` is its value */
} utf8_char_t;

utf8_char_t utf8_decode(const char *text);

/* False for control characters, changes of direction and noncharacters. */
bool is_printable_code_point(uint32_t code);

/* Puts '?' for what cannot be shown, newlines apart, so that a name cannot drive the terminal. */
void make_printable(char *text);

/* Appends a name with '?' for each newline, so that it adds no line to a summary. */
void buffer_one_line(buffer_t *out, const char *name);

/* Appends a path as one word of a POSIX shell's command, which make_printable() leaves alone and
 * which no compiler takes for an option. It is unchanged only if it is also safe in a list of
 * folders such as PATH. */
void buffer_shell_word(buffer_t *out, const char *name);

/* Appends the text in a file's bytes, less any byte order mark. Bytes with a NUL, as UTF-16's have,
 * are bad input. */
status_t text_from_bytes(const void *bytes, size_t size, buffer_t *out);
status_t text_read(const char *name, buffer_t *out);

#endif
