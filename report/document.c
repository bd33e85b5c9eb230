/* Writes each kind of block in both syntaxes. */
#include "report/document.h"

#include <stdarg.h>
#include <stdio.h>

#include "report/escape.h"

static void write_either(document_t *page, const char *html, const char *markdown) {
    buffer_printf(page->out, "%s", page->is_html ? html : markdown);
}

static escaping_t prose_escaping(const document_t *page) {
    return page->is_html ? AS_MARKUP : AS_MARKDOWN;
}

__attribute__((format(printf, 3, 0))) static void
write_formatted(document_t *page, escaping_t escaping, const char *format, va_list arguments) {
    char text[MESSAGE_SIZE];
    vsnprintf(text, sizeof text, format, arguments);
    escape(text, escaping, page->out);
}

void document_heading(document_t *page, const char *text) {
    write_either(page, "<h2>", "### ");
    escape(text, prose_escaping(page), page->out);
    write_either(page, "</h2>\n", "\n\n");
}

void document_paragraph(document_t *page, const char *format, ...) {
    write_either(page, "<p>", "");
    va_list arguments;
    va_start(arguments, format);
    write_formatted(page, prose_escaping(page), format, arguments);
    va_end(arguments);
    write_either(page, "</p>\n", "\n\n");
}

void document_name(document_t *page, const char *prefix, const char *name) {
    write_either(page, "<p>", "");
    escape(prefix, prose_escaping(page), page->out);
    write_either(page, " <code>", " ");
    escape_clipped(name, page->is_html ? AS_MARKUP : AS_MARKDOWN_CODE, MAX_CELL_LENGTH, page->out);
    write_either(page, "</code></p>\n", "\n\n");
}

void document_block(document_t *page, const char *text) {
    write_either(page, "<pre>", "");
    escape_clipped(text, page->is_html ? AS_MARKUP_LINES : AS_MARKDOWN_BLOCK, MESSAGE_SIZE,
                   page->out);
    write_either(page, "</pre>\n", "\n\n");
}

void fold_begin(document_t *page, const char *format, ...) {
    buffer_printf(page->out, "<details><summary>");
    va_list arguments;
    va_start(arguments, format);
    write_formatted(page, AS_MARKUP, format, arguments);
    va_end(arguments);
    write_either(page, "</summary>\n", "</summary>\n\n");
}

void fold_end(document_t *page) {
    write_either(page, "</details>\n", "</details>\n\n");
}

static void write_cell(document_t *page, const char *tag, char kind, const char *text) {
    const bool is_name = kind == '`';
    if (page->is_html)
        buffer_printf(page->out, "<%s%s>", tag,
                      is_name       ? " class=\"name\""
                      : kind == '>' ? " class=\"number\""
                                    : "");
    else
        buffer_printf(page->out, "| ");
    escape_clipped(text, is_name && !page->is_html ? AS_MARKDOWN_CELL : prose_escaping(page),
                   MAX_CELL_LENGTH, page->out);
    buffer_printf(page->out, page->is_html ? "</%s>" : " ", tag);
}

static void write_head(document_t *page) {
    write_either(page, "<div class=\"table\"><table>\n<thead><tr>", "");
    for (const char *const *title = page->columns; *title; title++)
        write_cell(page, "th", **title == '>' ? '>' : ' ',
                   *title + (**title == '>' || **title == '`'));
    write_either(page, "</tr></thead>\n<tbody>", "|\n");
    for (const char *const *title = page->columns; *title; title++)
        write_either(page, "", **title == '>' ? "|--:" : "|---");
    write_either(page, "\n", "|\n");
}

void table_begin(document_t *page, const char *const *columns) {
    page->columns = columns;
    page->rows = 0;
}

void table_row(document_t *page, const char *const *cells) {
    if (page->rows == 0)
        write_head(page);
    if (page->rows++ >= page->max_rows)
        return;
    write_either(page, "<tr>", "");
    for (size_t i = 0; page->columns[i]; i++)
        write_cell(page, "td", *page->columns[i], cells[i]);
    write_either(page, "</tr>\n", "|\n");
}

void table_end(document_t *page) {
    if (page->rows)
        write_either(page, "</tbody></table></div>\n", "\n");
    if (page->rows > page->max_rows)
        document_paragraph(page, "And %zu more, which --json lists.", page->rows - page->max_rows);
    page->columns = NULL;
}
