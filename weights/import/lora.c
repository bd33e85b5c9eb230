/* LoRA adapters, as peft saves them. The layer is the update, B A times a scale, which is added to
 * a base model's matrix. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "weights/import/families.h"
#include "weights/import/patterns.h"
#include "weights/import/update.h"

static const double peft_default = 8; /* of both r and lora_alpha */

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

static status find_scale(const module *at, layer *out) {
    const json_t *config = at->file->adapter_config;
    const size_t rank = update_rank(out);
    out->settings.factor = 1;
    if (!config) {
        const catalog *all = at->all;
        if (!all->count || all->layers[all->count - 1].import != out->import)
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
    out->settings.factor = alpha / (is_stabilized ? sqrt(stated_rank) : stated_rank);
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

status describe_lora(const module *at, layer *out) {
    char ending[32];
    snprintf(ending, sizeof ending, "%s", at->anchor->name + at->stem_length);
    ending[strcspn(ending, "A")] = 'B';
    out->pieces[FACTOR_B] = module_take(at, ending);
    out->settings.variant = strstr(ending, "embedding") ? TURNED_A_TIMES_TURNED_B : B_TIMES_A;
    TRY(refuse_variants(at));
    TRY(require_piece(out->pieces[FACTOR_A], "lora_A", PIECE_FLOAT));
    TRY(require_piece(out->pieces[FACTOR_B], ending, PIECE_FLOAT));
    TRY(describe_update(out));
    return find_scale(at, out);
}
