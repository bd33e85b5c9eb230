/* Groups the warnings by kind, and logs one line for each. */
#include "pipeline/warnings.h"

#include "base/log.h"
#include "weights/formats/ggml_blocks.h"

/* The tensors that one warning applies to. */
typedef struct {
    size_t count;
    const tensor_result_t *worst, *last;
    double severity;              /* of the worst */
    const tuned_kernel_t *kernel; /* for a kernel's remark: one that has it */
} warning_t;

/* A tensor counts once, however many of its kernels have the remark. */
static void add_tensor(warning_t *warning, const tensor_result_t *tensor, double severity) {
    warning->count += tensor != warning->last;
    warning->last = tensor;
    if (!warning->worst || severity > warning->severity) {
        warning->worst = tensor;
        warning->severity = severity;
    }
}

/* `groups` is keyed by architecture and remark. A slow kernel costs most on the largest tensor. */
static status_t add_kernel_remarks(const tensor_result_t *tensor, string_map_t *groups) {
    for (size_t i = 0; i < tensor->kernel_count; i++) {
        const tuned_kernel_t *kernel = tensor->kernels[i].kernel;
        const char *remark = kernel_remark(kernel);
        if (!remark)
            continue;
        short_name_t key = {0};
        name_append(&key, "%s %s", kernel->problem.arch->name,
                    digest_with_text((digest_t){0}, remark).hex);
        warning_t *warning;
        TRY(MAP_ENTRY(groups, key.text, warning));
        warning->kernel = kernel;
        add_tensor(warning, tensor, (double)tensor->n * (double)tensor->k);
    }
    return OK;
}

/* Empty for a single tensor. */
static short_name_t others(const warning_t *warning, const char *superlative, const char *member) {
    short_name_t text = {0};
    if (warning->count > 1)
        name_append(&text, " (the %s of %zu such tensors; --json gives each one's \"%s\")",
                    superlative, warning->count, member);
    return text;
}

status_t warn_about_result(const pipeline_result_t *result) {
    warning_t format_remarks = {0}, over_budget = {0};
    SCOPED(string_map_free) string_map_t kernel_remarks = {0};
    for (size_t i = 0; i < result->tensor_count; i++) {
        const tensor_result_t *tensor = &result->tensors[i];
        if (tensor->status == TENSOR_OTHER_SHARDS)
            continue;
        const double error = tensor->format->budgeted_error;
        if (tensor->format->choice.remark[0])
            add_tensor(&format_remarks, tensor, error);
        if (error > tensor->error_budget)
            add_tensor(&over_budget, tensor, error);
        TRY(add_kernel_remarks(tensor, &kernel_remarks));
    }
    if (format_remarks.count)
        log_warning("%s: %s%s", format_remarks.worst->name,
                    format_remarks.worst->format->choice.remark,
                    others(&format_remarks, "least accurate", "remark").text);
    for (size_t i = 0; i < kernel_remarks.count; i++) {
        const warning_t *warning = kernel_remarks.values[i];
        log_warning("%s on %s: %s%s", warning->worst->name, warning->kernel->problem.arch->name,
                    kernel_remark(warning->kernel), others(warning, "largest", "remark").text);
    }
    if (over_budget.count)
        log_warning(
            "%s: %s has an error of %.3g, past the default budget of %g%s", over_budget.worst->name,
            format_name(&over_budget.worst->format->choice.format).text, over_budget.severity,
            DEFAULT_ERROR_BUDGET, others(&over_budget, "worst", "budgeted_error").text);
    return OK;
}

void note_quantized_gguf_floats(const request_list_t *requests) {
    const layer_t *largest = NULL;
    double surplus = 0; /* of such floats, over the other weights */
    for (size_t i = 0; i < requests->count; i++) {
        const tensor_request_t *request = &requests->tensors[i];
        const layer_t *layer = request->layer;
        const bool is_ours_to_choose =
            !request->options.has_format && !request->options.has_budget && layer_is_float(layer);
        surplus += (is_ours_to_choose ? 1 : -1) * (double)layer->rows * (double)layer->cols;
        if (is_ours_to_choose && (!largest || layer_size(layer) > layer_size(largest)))
            largest = layer;
    }
    const ggml_type_t *type = surplus > 0 && largest ? ggml_find_type(largest->origin) : NULL;
    if (type && requests->model->tensors.file.is_gguf && !requests->options->weights_only)
        log_info("the %s tensors will be quantized. llama.cpp keeps them as they are, so to tune "
                 "for OPSCOPE_KERNELS add --format %s",
                 type->name, type->storage);
}
