/* Appends templates and macro definitions to a source, and hashes sets of templates. */
#include "gen/templates.h"

#include <string.h>

#include "weights/formats/minifloat.h"

void template_append(const template_set_t *templates, const char *name, buffer_t *out) {
    while (templates->name && strcmp(templates->name, name) != 0)
        templates++;
    if (templates->name)
        buffer_printf(out, "\n#line 1 \"%s\"\n%s", name, templates->content);
    else
        buffer_printf(out, "\n#error \"there is no template called %s\"\n", name);
}

void define_number(buffer_t *out, const char *name, size_t value) {
    buffer_printf(out, "#define %s %zu%s\n", name, value, value > INT32_MAX / 4096 ? "LL" : "");
}

void define_float(buffer_t *out, const char *name, float value) {
    buffer_printf(out, "#define %s %af\n", name, (double)value);
}

void define_x_quantization(buffer_t *out, const activations_t *activations,
                           float_definer_t *define_real) {
    /* To a GPU's templates, int16 is an MX float with only one binade. */
    static const minifloat_t int16 = {
        .mantissa_bits = 10, .max_value = INT16_MAX_CODE, .min_normal = 1024};
    const bool is_int16 = activations->kind == ACTIVATIONS_INT16;
    const minifloat_t type = activations->kind == ACTIVATIONS_MINIFLOAT
                                 ? minifloat_of(&activations->type)
                             : is_int16 ? int16
                                        : (minifloat_t){.max_value = 127};
    define_number(out, "X_QUANTIZATION", has_x_scales(activations) ? activations->kind : 0);
    define_number(out, "X_ROUNDS_TO_BF16", activations->kind == ACTIVATIONS_BF16);
    define_number(out, "X_BLOCK_K", activations->block);
    define_number(out, "X_POW2_SCALES",
                  is_int16 || activations->type.scale_type == SCALES_POWER_OF_TWO);
    define_number(out, "X_MANTISSA_BITS", (size_t)type.mantissa_bits);
    define_real(out, "X_MAX", type.max_value);
    define_real(out, "X_MIN_NORMAL", type.min_normal);
}

digest_t templates_digest(const template_set_t *templates) {
    digest_t digest = {0};
    for (; templates->name; templates++)
        digest = digest_with(digest_with_text(digest, templates->name), templates->content,
                             templates->size);
    return digest;
}
