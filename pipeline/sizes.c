/* Takes each tensor through a size plan. Errors are those of the weights, so that calibration data,
 * which is slow to sum, is read only once, when the tensors are built. */
#include "pipeline/sizes.h"

#include "base/log.h"
#include "pipeline/embeddings.h"
#include "pipeline/stages/choose.h"
#include "probes/select/size_options.h"

static bool has_own_format(const tensor_request_t *request) {
    return request->options.has_format || request->options.has_budget;
}

/* Its choice is cached, so building it later only quantizes again. */
static status_t add_own_format(const request_list_t *requests, const tensor_request_t *request,
                               size_plan_t *plan) {
    SCOPED(source_tensor_free) source_tensor_t source = {0};
    SCOPED(encoded_free) encoded_t quantized = {0};
    tensor_format_t format = {.keeps_candidates = request->options.estimates_all};
    TRY(stage_read(requests->model, request->layer, FIT_IN_FULL, &source));
    const status_t status =
        stage_choose(requests, request, &source, &requests->tuning->cache, &format, &quantized);
    const size_option_t only = {.storage = format.choice.format, .rung = NOT_A_RUNG};
    choice_free(&format.choice);
    TRY(status);
    return size_plan_add_option(plan, &plan->tensors[request->index], only);
}

static status_t add_options(const request_list_t *requests, const tensor_request_t *request,
                            size_plan_t *plan) {
    TRY(layer_require_finite(request->layer));
    if (has_own_format(request))
        return add_own_format(requests, request, plan);
    choice_options_t options = request->options;
    options.estimates_all = false;
    AUTO_FREE available_format_t *available = NULL;
    TRY(available_formats_of_layer(&requests->available_formats, request->layer, &available,
                                   &options.available_format_count));
    options.available_formats = available;
    SCOPED(source_tensor_free) source_tensor_t source = {0};
    TRY(stage_read(requests->model, request->layer, FIT_UNCALIBRATED, &source));
    TRY(source_tensor_measure(&source));
    const size_inputs_t inputs = {&source.quant_source, NULL,
                                  requests->model->calibration_path != NULL, &options};
    return list_size_options(plan, &inputs, &plan->tensors[request->index]);
}

static status_t describe_tensors(const request_list_t *requests, size_plan_t *plan) {
    TRY(size_plan_create(requests->count, requests->options->max_size, plan));
    _Static_assert(TARGET_COUNT == COUNT_OF(plan->packers), "each target has a packer");
    for (size_t i = 0; i < TARGET_COUNT; i++)
        plan->packers[i] =
            requests->tuning->targets[i] ? requests->tuning->targets[i]->packer : NULL;
    AUTO_FREE tensor_role_t *roles = NULL;
    TRY(ALLOCATE(roles, requests->count));
    find_tensor_roles(&requests->model->tensors, roles);
    for (size_t i = 0; i < requests->count; i++) {
        const layer_t *layer = requests->tensors[i].layer;
        plan->tensors[i] =
            (planned_tensor_t){layer->name, layer->rows, layer->cols, .role = roles[i]};
    }
    size_plan_begin(plan);
    return OK;
}

static digest_t plan_key(const request_list_t *requests, const size_plan_t *plan) {
    digest_t key = digest_with(requests->program_digest, &plan->max_bytes, sizeof plan->max_bytes);
    for (size_t i = 0; i < TARGET_COUNT; i++)
        key = digest_with_text(key, plan->packers[i] ? plan->packers[i]->layout : "");
    for (size_t i = 0; i < requests->count; i++) {
        key = digest_with_text(key, requests->tensors[i].choice_key.hex);
        key = digest_with_text(key, plan->tensors[i].name);
        key = digest_with(key, &plan->tensors[i].role, sizeof(tensor_role_t));
    }
    return key;
}

static bool read_storages(const json_t *entry, size_plan_t *plan) {
    const json_t *storages = json_object_get(entry, "storages");
    for (size_t i = 0; i < plan->count; i++) {
        const char *name = json_string_value(json_array_get(storages, i));
        if (!name || format_parse_storage(name, &plan->tensors[i].chosen.storage) != OK)
            return false;
    }
    return true;
}

static json_t *storages_to_json(const size_plan_t *plan) {
    json_t *storages = json_array();
    for (size_t i = 0; i < plan->count; i++)
        json_array_append_new(
            storages, json_string(format_storage_name(&plan->tensors[i].chosen.storage).text));
    return json_pack("{s:o}", "storages", storages);
}

static status_t make_plan(const request_list_t *requests, size_plan_t *plan) {
    for (size_t i = 0; i < requests->count; i++) {
        const tensor_request_t *request = &requests->tensors[i];
        log_activity("sizing tensor %zu of %zu", i + 1, requests->count);
        TRY(with_context(request->layer->name, add_options(requests, request, plan)));
    }
    return with_context("--max-size", size_plan_allocate(plan));
}

status_t assign_storages(request_list_t *requests) {
    if (requests->options->max_size.amount == 0)
        return OK;
    SCOPED(size_plan_free) size_plan_t plan = {0};
    TRY(describe_tensors(requests, &plan));
    cache_t *cache = &requests->tuning->cache;
    const digest_t key = plan_key(requests, &plan);
    json_auto_t *cached = cache_get_json(cache, CACHED_CHOICE, key);
    if (!read_storages(cached, &plan)) {
        TRY(make_plan(requests, &plan));
        json_auto_t *entry = storages_to_json(&plan);
        cache_put_json(cache, CACHED_CHOICE, key, entry);
    }
    for (size_t i = 0; i < requests->count; i++)
        if (!has_own_format(&requests->tensors[i]))
            request_set_storage(requests, &requests->tensors[i], &plan.tensors[i].chosen.storage);
    return OK;
}
