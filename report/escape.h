/* Writes any text so that it stays text. What cannot be shown is spelled out: a control character
 * or a byte that is not UTF-8 as \x1b, and a noncharacter or a change of direction as \u202e. */
#ifndef REPORT_ESCAPE_H
#define REPORT_ESCAPE_H

#include "base/buffer.h"

typedef enum {
    AS_MARKUP,         /* XML or HTML, in an element or a quoted attribute */
    AS_MARKUP_LINES,   /* the same, with its newlines kept */
    AS_MARKDOWN,       /* in a paragraph or a table's cell */
    AS_MARKDOWN_CODE,  /* a whole code span, outside a table */
    AS_MARKDOWN_CELL,  /* the same inside one */
    AS_MARKDOWN_BLOCK, /* a whole fenced block, with its newlines kept */
} escaping_t;

/* An ellipsis stands for what follows the first `max_characters` characters. */
void escape_clipped(const char *text, escaping_t escaping, size_t max_characters, buffer_t *out);

static inline void escape(const char *text, escaping_t escaping, buffer_t *out) {
    escape_clipped(text, escaping, SIZE_MAX, out);
}

#endif
