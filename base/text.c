/* Decodes UTF-8, and keeps text from being taken for anything else. */
#include "base/text.h"

#include <string.h>

#include "base/files.h"

utf8_char_t utf8_decode(const char *text) {
    static const uint32_t min_code[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    const utf8_char_t single_byte = {*bytes, 1, *bytes < 0x80};
    if (*bytes < 0xc0 || *bytes >= 0xf8)
        return single_byte;
    const size_t length = *bytes < 0xe0 ? 2 : *bytes < 0xf0 ? 3 : 4;
    uint32_t code = *bytes & 0x7fu >> length;
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return single_byte;
        code = code << 6 | (bytes[i] & 0x3fu);
    }
    const bool is_surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < min_code[length] || code > 0x10ffff || is_surrogate
               ? single_byte
               : (utf8_char_t){code, length, true};
}

bool is_printable_code_point(uint32_t code) {
    const bool is_control = code < ' ' || (code >= 0x7f && code < 0xa0);
    const bool moves_text =
        (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    const bool is_noncharacter = (code & 0xfffe) == 0xfffe || (code >= 0xfdd0 && code <= 0xfdef);
    return !is_control && !moves_text && !is_noncharacter;
}

static bool is_printable(uint32_t code) {
    return is_printable_code_point(code) || code == '\n';
}

void make_printable(char *text) {
    for (utf8_char_t character; *text; text += character.length) {
        character = utf8_decode(text);
        if (!is_printable(character.code))
            memset(text, '?', character.length);
    }
}

void buffer_one_line(buffer_t *out, const char *name) {
    for (; *name; name++)
        buffer_append(out, *name == '\n' ? "?" : name, 1);
}

static void append_quoted(const char *text, buffer_t *out) {
    buffer_printf(out, "'");
    for (utf8_char_t character; *text; text += character.length) {
        character = utf8_decode(text);
        if (character.code == '\'')
            buffer_printf(out, "'\\''");
        else if (is_printable(character.code))
            buffer_append(out, text, character.length);
        else
            for (size_t i = 0; i < character.length; i++)
                buffer_printf(out, "'\"$(printf '\\%03o')\"'", (unsigned char)text[i]);
    }
    buffer_printf(out, "'");
}

void buffer_shell_word(buffer_t *out, const char *name) {
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./,@";
    /* '-' begins an option, '@' a file of options, and '=' or "$SYSROOT" a path in the sysroot. */
    if (name[0] && strchr("-@=$", name[0]))
        buffer_printf(out, "./");
    if (name[0] && !name[strspn(name, plain)])
        buffer_printf(out, "%s", name);
    else
        append_quoted(name, out);
}

status_t text_from_bytes(const void *bytes, size_t size, buffer_t *out) {
    static const char byte_order_mark[] = {'\xef', '\xbb', '\xbf'};
    if (size == 0)
        return OK;
    if (memchr(bytes, 0, size))
        return FAIL(BAD_INPUT, "it has NUL bytes, as UTF-16 does; save it as UTF-8");
    const size_t start = size >= sizeof byte_order_mark &&
                                 memcmp(bytes, byte_order_mark, sizeof byte_order_mark) == 0
                             ? sizeof byte_order_mark
                             : 0;
    buffer_append(out, (const char *)bytes + start, size - start);
    return buffer_status(out);
}

status_t text_read(const char *name, buffer_t *out) {
    SCOPED(file_unmap) mapped_file_t file = {0};
    TRY(file_map(name, &file));
    return with_context(name, text_from_bytes(file.bytes, file.size, out));
}
