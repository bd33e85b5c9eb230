/* Escapes for XML, HTML and GitHub's Markdown. */
#include "report/escape.h"

#include <string.h>

#include "base/text.h"

static void write_ascii(char c, escaping_t how, buffer_t *out) {
    const bool is_markup = how == AS_MARKUP || how == AS_MARKUP_LINES;
    if (is_markup && strchr("&<>\"'\n", c))
        buffer_printf(out, "&#%d;", c);
    else if ((how == AS_MARKDOWN && strchr("\\`*_[]<>|&~$#", c)) ||
             (how == AS_MARKDOWN_CELL && c == '|'))
        buffer_printf(out, "\\%c", c);
    else
        buffer_append(out, &c, 1);
}

static void write_characters(const char *text, escaping_t how, size_t most, buffer_t *out) {
    const bool keeps_lines = how == AS_MARKUP_LINES || how == AS_MARKDOWN_BLOCK;
    for (size_t count = 0; *text && count < most; count++) {
        const utf8_char_t each = utf8_decode(text);
        if (!each.is_valid ||
            (!is_printable_code_point(each.code) && !(keeps_lines && each.code == '\n')))
            buffer_printf(out, each.length == 1 ? "\\x%02x" : "\\u%04x", each.code);
        else if (each.length == 1)
            write_ascii(*text, how, out);
        else
            buffer_append(out, text, each.length);
        text += each.length;
    }
    if (*text)
        buffer_printf(out, "…");
}

/* Longer than any run of backticks in `text`, so that none closes it. */
static void write_fence(const char *text, size_t least, buffer_t *out) {
    size_t length = least;
    for (const char *run = text; (run = strchr(run, '`')); run += strspn(run, "`"))
        length = max_size(length, strspn(run, "`") + 1);
    char *fence = buffer_extend(out, length);
    if (fence)
        memset(fence, '`', length);
}

void escape_clipped(const char *text, escaping_t how, size_t most, buffer_t *out) {
    const bool is_block = how == AS_MARKDOWN_BLOCK;
    if (!is_block && how != AS_MARKDOWN_CODE && how != AS_MARKDOWN_CELL) {
        write_characters(text, how, most, out);
        return;
    }
    if (!*text)
        return;
    SCOPED(buffer_free) buffer_t inside = {0};
    write_characters(text, how, most, &inside);
    out->failed |= inside.failed;
    const char *code = buffer_text(&inside);
    /* A span loses one space from each end, which is how it can begin with a backtick. */
    const char *gap = is_block ? "\n" : strchr(code, '`') || *code == ' ' ? " " : "";
    write_fence(code, is_block ? 3 : 1, out);
    buffer_printf(out, "%s%s%s", gap, code, gap);
    write_fence(code, is_block ? 3 : 1, out);
}
