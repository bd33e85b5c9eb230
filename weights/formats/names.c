/* Parses and prints format names. */
#include "weights/formats/names.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "weights/formats/aliases.h"

enum { MAX_NUMBER = 1 << 30, GROUP_UNIT = 16, MX_GROUP = 32, FP8_BLOCK = 128 };

static bool take(const char **cursor, const char *word) {
    if (strncmp(*cursor, word, strlen(word)) != 0)
        return false;
    *cursor += strlen(word);
    return true;
}

/* Takes `prefix` and the number after it, or nothing. */
static bool take_number(const char **cursor, const char *prefix, unsigned *number) {
    const char *digits = *cursor;
    if (!take(&digits, prefix) || !isdigit((unsigned char)*digits))
        return false;
    char *end;
    const unsigned long value = strtoul(digits, &end, 10);
    if (value > MAX_NUMBER)
        return false;
    *number = (unsigned)value;
    *cursor = end;
    return true;
}

static void take_group(const char **cursor, encoding_t *out) {
    if (take_number(cursor, "-g", &out->group)) {
        out->scaling = SCALE_PER_GROUP;
        out->scale_type = SCALES_F16;
    }
}

static bool take_integer(const char **cursor, encoding_t *out) {
    *out = (encoding_t){.bits = 2, .map = MAP_AFFINE, .scaling = SCALE_PER_CHANNEL};
    out->ternary = take(cursor, "ternary");
    if (!out->ternary && !take_number(cursor, "int", &out->bits))
        return false;
    take_group(cursor, out);
    if (!out->ternary && take(cursor, "z"))
        out->offsets = OFFSETS_ZERO_POINT;
    return out->bits >= 2 && out->bits <= 8;
}

static bool take_palette(const char **cursor, encoding_t *out) {
    *out = (encoding_t){.map = MAP_TABLE, .scaling = SCALE_PER_TENSOR};
    if (!take_number(cursor, "lut", &out->bits))
        return false;
    out->table_bytes = out->bits <= 4 ? 1 : 4;
    out->per_channel_tables = take(cursor, "-row");
    if (out->per_channel_tables)
        out->scaling = SCALE_PER_CHANNEL;
    else
        take_group(cursor, out);
    return out->bits >= 1 && out->bits <= 8;
}

static bool take_fp8(const char **cursor, encoding_t *out) {
    *out =
        (encoding_t){.bits = 8, .map = MAP_FLOAT, .exponent_bits = 4, .scaling = SCALE_PER_CHANNEL};
    if (take(cursor, "fp8-e5m2"))
        out->exponent_bits = 5;
    else if (!take(cursor, "fp8-e4m3") && !take(cursor, "fp8"))
        return false;
    if (take(cursor, "-tensor")) {
        out->scaling = SCALE_PER_TENSOR;
    } else if (take(cursor, "-b128")) {
        out->scaling = SCALE_PER_BLOCK;
        out->group = FP8_BLOCK;
    } else {
        take_group(cursor, out);
    }
    return true;
}

static bool take_mx(const char **cursor, encoding_t *out) {
    *out = (encoding_t){.map = MAP_FLOAT,
                        .scaling = SCALE_PER_GROUP,
                        .group = MX_GROUP,
                        .scale_type = SCALES_POWER_OF_TWO};
    unsigned mantissa_bits;
    if (!take_number(cursor, "mx-e", &out->exponent_bits) ||
        !take_number(cursor, "m", &mantissa_bits))
        return false;
    out->bits = 1 + out->exponent_bits + mantissa_bits;
    return out->exponent_bits >= 1 && out->bits >= 4 && out->bits <= 8;
}

static bool take_wide_float(const char **cursor, encoding_t *out) {
    *out = (encoding_t){.bits = 16, .map = MAP_FLOAT, .exponent_bits = 8};
    if (take(cursor, "f16"))
        out->exponent_bits = 5;
    else if (take(cursor, "f32"))
        out->bits = 32;
    else
        return take(cursor, "bf16");
    return true;
}

static bool take_encoding(const char **cursor, encoding_t *out) {
    static bool (*const families[])(const char **, encoding_t *) = {
        take_integer, take_palette, take_fp8, take_mx, take_wide_float};
    const bool sparse = take(cursor, "sparse24-");
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        const char *attempt = *cursor;
        if (families[i](&attempt, out)) {
            out->sparse = sparse;
            *cursor = attempt;
            return true;
        }
    }
    return false;
}

static bool take_format(const char **cursor, format_t *out) {
    *out = (format_t){0};
    if (strcmp(*cursor, "sparse24") == 0) {
        out->base.sparse = true;
        return take(cursor, "sparse24");
    }
    if (take(cursor, "lowrank")) {
        *out =
            (format_t){STRUCTURE_LOW_RANK, {.bits = 16, .map = MAP_FLOAT, .exponent_bits = 5}, 0};
        unsigned rank;
        if (!take_number(cursor, "-", &rank))
            return true;
        out->inner_dim = rank;
        return rank > 0;
    }
    if (!take_encoding(cursor, &out->base))
        return false;
    if (take(cursor, "+outliers"))
        out->structure = STRUCTURE_OUTLIERS;
    return true;
}

static status_t check_group(const char *name, const encoding_t *encoding) {
    if (encoding->scaling == SCALE_PER_GROUP &&
        (encoding->group == 0 || encoding->group % GROUP_UNIT))
        return FAIL(BAD_INPUT, "format '%s': groups of %u are not supported; use a multiple of %d",
                    name, encoding->group, GROUP_UNIT);
    return OK;
}

short_name_t lower_case(const char *name) {
    short_name_t lowered = {0};
    memcpy(lowered.text, name, strnlen(name, sizeof lowered.text - 1));
    for (char *letter = lowered.text; *letter; letter++)
        if (*letter >= 'A' && *letter <= 'Z')
            *letter += 'a' - 'A';
    return lowered;
}

static status_t fail_with_nearest(const char *name, const format_alias_t *alias) {
    return FAIL(BAD_INPUT, "cannot quantize to '%s'; the nearest format is %s, which %s%s", name,
                alias->format, alias->difference,
                alias->is_imported
                    ? ". A file already in that format is kept exactly with no --format"
                    : "");
}

status_t format_parse(const char *name, format_t *out) {
    const short_name_t lowered = lower_case(name);
    const format_alias_t *alias = format_alias_find(lowered.text);
    if (alias && alias->difference)
        return fail_with_nearest(name, alias);
    const char *cursor = alias ? alias->format : lowered.text;
    if (strlen(name) >= sizeof lowered.text || !take_format(&cursor, out) || *cursor)
        return FAIL(BAD_INPUT,
                    "unknown format '%s'; names look like int8, int4-g32, int4-g128z, ternary, "
                    "lut4, lut4-row, sparse24-int8, lowrank-64, fp8-e4m3, mx-e2m1, "
                    "int4-g32+outliers, f16, bf16 and f32",
                    name);
    return check_group(name, &out->base);
}

void name_append(short_name_t *name, const char *pattern, ...) {
    const size_t used = strlen(name->text);
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(name->text + used, sizeof name->text - used, pattern, arguments);
    va_end(arguments);
}

static void append_float(short_name_t *name, const encoding_t *encoding) {
    if (is_wide_float(encoding)) {
        const bool is_bf16 = encoding->bits == 16 && encoding->exponent_bits == 8;
        name_append(name, "%sf%u", is_bf16 ? "b" : "", encoding->bits);
        return;
    }
    name_append(name, "%s-e%um%u", encoding->scale_type == SCALES_POWER_OF_TWO ? "mx" : "fp8",
                encoding->exponent_bits, encoding->bits - 1 - encoding->exponent_bits);
    if (encoding->scaling == SCALE_PER_TENSOR)
        name_append(name, "-tensor");
    if (encoding->scaling == SCALE_PER_BLOCK)
        name_append(name, "-b%u", encoding->group);
    if (encoding->scaling == SCALE_PER_GROUP && encoding->scale_type != SCALES_POWER_OF_TWO)
        name_append(name, "-g%u", encoding->group);
}

static void append_values(short_name_t *name, const encoding_t *encoding) {
    if (encoding->map == MAP_FLOAT) {
        append_float(name, encoding);
        return;
    }
    if (encoding->ternary)
        name_append(name, "ternary");
    else
        name_append(name, "%s%u", encoding->map == MAP_TABLE ? "lut" : "int", encoding->bits);
    if (encoding->scaling == SCALE_PER_GROUP)
        name_append(name, "-g%u", encoding->group);
    name_append(name, "%s%s", encoding->per_channel_tables ? "-row" : "",
                encoding->offsets ? "z" : "");
}

short_name_t format_name(const format_t *format) {
    short_name_t name = {0};
    if (format->structure == STRUCTURE_LOW_RANK) {
        name_append(&name, format->inner_dim ? "lowrank-%zu" : "lowrank", format->inner_dim);
        return name;
    }
    if (format->base.sparse)
        name_append(&name, "sparse24%s", format->base.bits ? "-" : "");
    if (format->base.bits)
        append_values(&name, &format->base);
    if (format->structure == STRUCTURE_OUTLIERS)
        name_append(&name, "+outliers");
    return name;
}

short_name_t format_storage_name(const format_t *format) {
    short_name_t name = format_name(format);
    const encoding_t *base = &format->base;
    if (base->scaling == SCALE_PER_GROUP && base->scale_type == SCALES_F32)
        name_append(&name, ",scales=f32");
    if (base->scale_type == SCALES_TWO_LEVEL)
        name_append(&name, ",scales=two-level");
    if (base->offsets == OFFSETS_FLOAT)
        name_append(&name, ",offsets=float");
    if (base->map == MAP_TABLE)
        name_append(&name, ",table-bytes=%u", base->table_bytes);
    if (base->column_scaled)
        name_append(&name, ",column-scales");
    if (base->gathered)
        name_append(&name, ",gathered");
    if (format->structure == STRUCTURE_OUTLIERS)
        name_append(&name, format->inner_dim ? ",columns=%zu" : ",columns=*", format->inner_dim);
    if (format->structure == STRUCTURE_LOW_RANK && base->exponent_bits != 5) {
        name_append(&name, ",factors=");
        append_float(&name, base);
    }
    return name;
}

bool same_storage(const format_t *a, const format_t *b) {
    return strcmp(format_storage_name(a).text, format_storage_name(b).text) == 0;
}

bool format_matches_name(const format_t *format, const format_t *name) {
    if (name->structure == STRUCTURE_LOW_RANK && !name->inner_dim)
        return format->structure == STRUCTURE_LOW_RANK;
    if (!name->base.bits)
        return format->base.sparse;
    return strcmp(format_name(format).text, format_name(name).text) == 0;
}

/* Details that only checkpoints bring, in the combinations that they come in. */
static bool details_agree(const format_t *format) {
    const encoding_t *base = &format->base;
    if (base->gathered &&
        (format->structure != STRUCTURE_SINGLE || base->column_scaled || base->sparse))
        return false;
    if (base->map == MAP_TABLE && base->bits > 4 && base->table_bytes == 1)
        return false; /* int8 entries are for one shuffle */
    return base->scale_type != SCALES_TWO_LEVEL ||
           (base->group && SUPER_BLOCK_K % base->group == 0 && !base->sparse &&
            base->map != MAP_FLOAT && base->offsets != OFFSETS_ZERO_POINT);
}

status_t format_parse_storage(const char *name, format_t *out) {
    const char *cursor = name;
    bool known = take_format(&cursor, out);
    encoding_t *base = &out->base;
    if (base->scale_type == SCALES_F16 && take(&cursor, ",scales=f32"))
        base->scale_type = SCALES_F32;
    if (base->scale_type == SCALES_F16 && take(&cursor, ",scales=two-level"))
        base->scale_type = SCALES_TWO_LEVEL;
    if (base->offsets && take(&cursor, ",offsets=float"))
        base->offsets = OFFSETS_FLOAT;
    if (base->map == MAP_TABLE)
        take_number(&cursor, ",table-bytes=", &base->table_bytes);
    base->column_scaled = take(&cursor, ",column-scales");
    base->gathered = take(&cursor, ",gathered");
    if (out->structure == STRUCTURE_LOW_RANK && take(&cursor, ",factors="))
        known &= take_wide_float(&cursor, base);
    unsigned columns;
    if (take_number(&cursor, ",columns=", &columns))
        out->inner_dim = columns;
    if (!known || *cursor || !details_agree(out) || !base->bits || base->table_bytes > 4 ||
        (base->map == MAP_TABLE && !base->table_bytes) ||
        (out->structure != STRUCTURE_SINGLE && !out->inner_dim))
        return FAIL(BAD_INPUT, "the stored format '%s' is unknown to this version; upgrade it",
                    name);
    return check_group(name, base);
}
