/* Escapes for XML, HTML and GitHub's Markdown. */
#include "cli/reports/escape.h"

#include <string.h>

/* Returns the character's length in bytes, or 0 if it is not UTF-8. */
static size_t decode(const unsigned char *bytes, uint32_t *code) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    *code = *bytes;
    if (*bytes < 0x80)
        return 1;
    if (*bytes < 0xc0 || *bytes >= 0xf8)
        return 0;
    const size_t length = *bytes < 0xe0 ? 2 : *bytes < 0xf0 ? 3 : 4;
    *code &= 0x7fu >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3fu);
    }
    const bool is_surrogate = *code >= 0xd800 && *code <= 0xdfff;
    return *code < least[length] || *code > 0x10ffff || is_surrogate ? 0 : length;
}

static bool can_be_shown(uint32_t code) {
    const bool is_control = code < ' ' || (code >= 0x7f && code < 0xa0);
    const bool moves_text =
        (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    const bool is_noncharacter = (code & 0xfffe) == 0xfffe || (code >= 0xfdd0 && code <= 0xfdef);
    return !is_control && !moves_text && !is_noncharacter;
}

static void write_ascii(char c, escaping how, buffer *out) {
    const bool is_markup = how == AS_MARKUP || how == AS_MARKUP_LINES;
    if (is_markup && strchr("&<>\"'\n", c))
        buffer_printf(out, "&#%d;", c);
    else if ((how == AS_MARKDOWN && strchr("\\`*_[]<>|&~$#", c)) ||
             (how == AS_MARKDOWN_CELL && c == '|'))
        buffer_printf(out, "\\%c", c);
    else
        buffer_append(out, &c, 1);
}

static void write_characters(const char *text, escaping how, size_t most, buffer *out) {
    const bool keeps_lines = how == AS_MARKUP_LINES || how == AS_MARKDOWN_BLOCK;
    const unsigned char *at = (const unsigned char *)text;
    for (size_t count = 0; *at && count < most; count++) {
        uint32_t code;
        const size_t length = decode(at, &code);
        if (!length)
            buffer_printf(out, "\\x%02x", *at);
        else if (!can_be_shown(code) && !(keeps_lines && code == '\n'))
            buffer_printf(out, code < 0x80 ? "\\x%02x" : "\\u%04x", code);
        else if (length == 1)
            write_ascii((char)code, how, out);
        else
            buffer_append(out, at, length);
        at += max_size(length, 1);
    }
    if (*at)
        buffer_printf(out, "…");
}

/* Longer than any run of backticks in `text`, so that none closes it. */
static void write_fence(const char *text, size_t least, buffer *out) {
    size_t length = least;
    for (const char *run = text; (run = strchr(run, '`')); run += strspn(run, "`"))
        length = max_size(length, strspn(run, "`") + 1);
    char *fence = buffer_extend(out, length);
    if (fence)
        memset(fence, '`', length);
}

void escape_clipped(const char *text, escaping how, size_t most, buffer *out) {
    const bool is_block = how == AS_MARKDOWN_BLOCK;
    if (!is_block && how != AS_MARKDOWN_CODE && how != AS_MARKDOWN_CELL) {
        write_characters(text, how, most, out);
        return;
    }
    if (!*text)
        return;
    SCOPED(buffer_free) buffer inside = {0};
    write_characters(text, how, most, &inside);
    out->failed |= inside.failed;
    const char *code = buffer_text(&inside);
    /* A span loses one space from each end, which is how it can begin with a backtick. */
    const char *gap = is_block ? "\n" : strchr(code, '`') || *code == ' ' ? " " : "";
    write_fence(code, is_block ? 3 : 1, out);
    buffer_printf(out, "%s%s%s", gap, code, gap);
    write_fence(code, is_block ? 3 : 1, out);
}
