/* LoRA adapters, as peft saves them. The layer is the update, B A times a scale, which is added to
 * a base model's matrix. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "weights/import/families.h"
#include "weights/import/patterns.h"

enum { FACTOR_A, FACTOR_B };
static const double peft_default = 8; /* of both r and lora_alpha */

static void copy_factor(const stored_tensor *from, bool is_turned, part *to) {
    const size_t rows = to->shape.rows, cols = to->shape.cols, size = from->type.size;
    const size_t wanted = code_bytes(&to->shape.encoding);
    for (size_t row = 0; row < rows; row++)
        for (size_t col = 0; col < cols; col++) {
            const size_t index = is_turned ? col * rows + row : row * cols + col;
            const float widened = size == wanted ? 0 : piece_number(from, index);
            memcpy(to->codes + (row * cols + col) * wanted,
                   size == wanted ? from->bytes + index * size : (const void *)&widened, wanted);
        }
}

/* An embedding's update is transposed, as its table is, so there the factors change places. */
static status import_lora(const layer *self, encoded *out) {
    const stored_tensor *a = self->pieces[FACTOR_A], *b = self->pieces[FACTOR_B];
    const encoding widest = {.bits = 32, .map = MAP_FLOAT, .exponent_bits = 8};
    const bool are_alike = a->type.kind == b->type.kind && a->type.size == b->type.size;
    const format product = {LOW_RANK, are_alike ? piece_encoding(a) : widest, a->shape[0]};
    TRY(encoded_create(&product, self->rows, self->cols, out));
    copy_factor(self->transposed ? b : a, self->transposed, &out->parts[0]);
    copy_factor(self->transposed ? a : b, self->transposed, &out->parts[1]);
    for (size_t row = 0; row < self->rows; row++)
        out->parts[1].scales[row] = (float)self->settings.factor;
    return OK;
}

/* The first pattern that matches the end of the module's name overrides the general value. */
static status read_setting(const module *at, const char *general, const char *patterns,
                           double *value) {
    static const char wrapper[] = "base_model.model.";
    const json_t *config = at->file->adapter_config, *chosen = json_object_get(config, general);
    AUTO_FREE char *stem = NULL;
    TRY(module_name(at, &stem));
    const char *name = stem + (strncmp(stem, wrapper, strlen(wrapper)) ? 0 : strlen(wrapper));
    const char *pattern;
    const json_t *special;
    json_object_foreach(json_object_get(config, patterns), pattern, special) {
        bool matches;
        TRY(pattern_matches("(^|[.])", pattern, "$", name, &matches));
        if (matches) {
            chosen = special;
            break;
        }
    }
    if (chosen && !json_is_number(chosen))
        return FAIL(BAD_INPUT, "its %s in adapter_config.json is not a number; repair that",
                    general);
    *value = chosen ? json_number_value(chosen) : peft_default;
    return OK;
}

static status find_scale(const module *at, size_t rank, double *scale) {
    const json_t *config = at->file->adapter_config;
    *scale = 1;
    if (!config) {
        const catalog *all = at->all;
        if (!all->count || all->layers[all->count - 1].import != import_lora)
            log_warning(
                "with no adapter_config.json beside the adapter, its scale (lora_alpha / r) "
                "is unknown, and taken as 1");
        return OK;
    }
    double stated_rank, alpha;
    TRY(read_setting(at, "r", "rank_pattern", &stated_rank));
    TRY(read_setting(at, "lora_alpha", "alpha_pattern", &alpha));
    if (stated_rank != (double)rank)
        return FAIL(BAD_INPUT,
                    "its rank is %zu where adapter_config.json says %g, so it is no plain LoRA or "
                    "that is another's config; merge the adapter into its model",
                    rank, stated_rank);
    const bool is_stabilized = json_is_true(json_object_get(config, "use_rslora"));
    *scale = alpha / (is_stabilized ? sqrt(stated_rank) : stated_rank);
    return OK;
}

/* Their updates are not B A. */
static status refuse_variants(const module *at) {
    static const struct {
        const char *name, *setting, *ending;
    } variants[] = {{"DoRA", "use_dora", "lora_magnitude_vector"},
                    {"DoRA", "use_dora", "lora_magnitude_vector.weight"},
                    {"DoRA", "use_dora", "lora_magnitude_vector.default.weight"},
                    {"AdaLoRA", "target_r", "lora_E"},
                    {"QA-LoRA", "use_qalora", NULL},
                    {"BD-LoRA", "use_bdlora", NULL},
                    {"KaSA", "kasa_config", NULL}};
    const char *found = NULL;
    for (size_t i = 0; i < COUNT_OF(variants); i++) {
        const json_t *setting = json_object_get(at->file->adapter_config, variants[i].setting);
        if ((variants[i].ending && module_take(at, variants[i].ending)) ||
            (setting && !json_is_null(setting) && !json_is_false(setting)))
            found = variants[i].name;
    }
    return found ? FAIL(BAD_INPUT, "%s is not supported; merge the adapter into its model", found)
                 : OK;
}

static status require_factor(const stored_tensor *factor, const char *role) {
    TRY(require_piece(factor, role, PIECE_FLOAT));
    if (factor->rank < 2)
        return misshapen(factor);
    if (tensor_element_count(factor) != factor->shape[0] * factor->shape[1])
        return FAIL(BAD_INPUT, "a convolution wider than 1 x 1 is not a matrix");
    return OK;
}

status describe_lora(const module *at, layer *out) {
    char ending[32];
    snprintf(ending, sizeof ending, "%s", at->anchor->name + at->stem_length);
    ending[strcspn(ending, "A")] = 'B';
    const stored_tensor *a = at->anchor, *b = out->pieces[FACTOR_B] = module_take(at, ending);
    TRY(refuse_variants(at));
    TRY(require_factor(a, "lora_A"));
    TRY(require_factor(b, ending));
    if (b->shape[1] != a->shape[0] || a->shape[0] > LARGEST_DIMENSION)
        return misshapen(b);
    TRY(find_scale(at, a->shape[0], &out->settings.factor));
    out->rows = b->shape[0];
    out->cols = a->shape[1];
    if (strstr(ending, "embedding"))
        layer_transpose(out);
    snprintf(out->origin, sizeof out->origin, "LoRA %s", a->type_name);
    out->import = import_lora;
    return OK;
}
