/* Escapes for XML, HTML and GitHub's Markdown. */
#include "report/escape.h"

#include <string.h>

#include "base/text.h"

static void write_ascii(char c, escaping_t escaping, buffer_t *out) {
    const bool is_markup = escaping == AS_MARKUP || escaping == AS_MARKUP_LINES;
    if (is_markup && strchr("&<>\"'\n", c))
        buffer_printf(out, "&#%d;", c);
    else if ((escaping == AS_MARKDOWN && strchr("\\`*_[]<>|&~$#", c)) ||
             (escaping == AS_MARKDOWN_CELL && c == '|'))
        buffer_printf(out, "\\%c", c);
    else
        buffer_append(out, &c, 1);
}

static void write_characters(const char *text, escaping_t escaping, size_t max_characters,
                             buffer_t *out) {
    const bool keeps_lines = escaping == AS_MARKUP_LINES || escaping == AS_MARKDOWN_BLOCK;
    for (size_t count = 0; *text && count < max_characters; count++) {
        const utf8_char_t character = utf8_decode(text);
        if (!character.is_valid ||
            (!is_printable_code_point(character.code) && !(keeps_lines && character.code == '\n')))
            buffer_printf(out, character.length == 1 ? "\\x%02x" : "\\u%04x", character.code);
        else if (character.length == 1)
            write_ascii(*text, escaping, out);
        else
            buffer_append(out, text, character.length);
        text += character.length;
    }
    if (*text)
        buffer_printf(out, "…");
}

/* Longer than any run of backticks in `text`, so that none closes it. */
static void write_fence(const char *text, size_t min_length, buffer_t *out) {
    size_t length = min_length;
    for (const char *backticks = text; (backticks = strchr(backticks, '`'));
         backticks += strspn(backticks, "`"))
        length = max_size(length, strspn(backticks, "`") + 1);
    char *fence = buffer_extend(out, length);
    if (fence)
        memset(fence, '`', length);
}

void escape_clipped(const char *text, escaping_t escaping, size_t max_characters, buffer_t *out) {
    const bool is_block = escaping == AS_MARKDOWN_BLOCK;
    if (!is_block && escaping != AS_MARKDOWN_CODE && escaping != AS_MARKDOWN_CELL) {
        write_characters(text, escaping, max_characters, out);
        return;
    }
    if (!*text)
        return;
    SCOPED(buffer_free) buffer_t inside = {0};
    write_characters(text, escaping, max_characters, &inside);
    out->failed |= inside.failed;
    const char *code = buffer_text(&inside);
    /* A span loses one space from each end, which is how it can begin with a backtick. */
    const char *gap = is_block ? "\n" : strchr(code, '`') || *code == ' ' ? " " : "";
    write_fence(code, is_block ? 3 : 1, out);
    buffer_printf(out, "%s%s%s", gap, code, gap);
    write_fence(code, is_block ? 3 : 1, out);
}
