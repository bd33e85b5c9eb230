/* Headings, paragraphs and tables, in Markdown or in HTML, so that the two say the same. All text
 * is escaped here. Tables and their cells are cut short, which is what bounds a file's size. */
#ifndef REPORT_DOCUMENT_H
#define REPORT_DOCUMENT_H

#include "base/buffer.h"

enum { MAX_CELL_LENGTH = 200 }; /* in characters */

typedef struct {
    buffer_t *out;
    bool is_html;
    size_t max_rows;
    const char *const *columns; /* of the open table */
    size_t rows;                /* that it has been given */
} document_t;

void document_heading(document_t *page, const char *text);
__attribute__((format(printf, 2, 3))) void document_paragraph(document_t *page, const char *format,
                                                              ...);
/* A paragraph that ends with someone's name for a file or a tensor. */
void document_name(document_t *page, const char *prefix, const char *name);
/* A message, with its lines kept. */
void document_block(document_t *page, const char *text);

/* What comes between these is hidden until its summary is clicked. */
__attribute__((format(printf, 2, 3))) void fold_begin(document_t *page, const char *format, ...);
void fold_end(document_t *page);

#define TEXTS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A column's title starts with > if it holds numbers, and with ` if it holds names. The titles must
 * outlive the table, and a row has a cell for each. A table with no rows leaves nothing. */
void table_begin(document_t *page, const char *const *columns);
void table_row(document_t *page, const char *const *cells);
void table_end(document_t *page);

static inline const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

#endif
