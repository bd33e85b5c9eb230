/* An adapter's settings, and the scale that they give each of its deltas. */
#ifndef WEIGHTS_IMPORT_LORA_SCALE_H
#define WEIGHTS_IMPORT_LORA_SCALE_H

#include "weights/import/catalog.h"

typedef struct {
    const catalog_t *catalog;
    /* peft's configs, by the component of a pipeline that each is for, or under "" for all. */
    json_t *configs;
    json_t *refusals;       /* of those that cannot be imported, under the same keys */
    json_t *header_refusal; /* the same for all of them, or NULL */
} lora_settings_t;

/* From the header, where diffusers puts them, or else from adapter_config.json. */
status_t lora_settings_read(const catalog_t *catalog, lora_settings_t *out);
void lora_settings_free(lora_settings_t *settings);

/* Fails if the config that covers this module is of no plain LoRA. */
status_t require_plain_lora(const lora_settings_t *settings, const char *module_name);

/* Sets the factor of a described delta. `alpha` is its module's tensor, or NULL. */
status_t find_lora_scale(const lora_settings_t *settings, const char *module_name,
                         const stored_tensor_t *alpha, layer_t *delta);

#endif
