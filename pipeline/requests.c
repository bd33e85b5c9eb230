/* Turns the options into a request for each tensor and each kernel. */
#include "pipeline/requests.h"

#include "base/log.h"
#include "config.h"
#include "pipeline/ggml_plans.h"
#include "pipeline/overrides.h"

status_t request_list_open(const pipeline_options_t *options, const model_t *model,
                           tuning_context_t *tuning, request_list_t *out) {
    *out = (request_list_t){.options = options, .model = model, .tuning = tuning};
    TRY(ALLOCATE(out->override_numbers, model->tensors.count));
    TRY(match_overrides(&options->overrides, &options->choice, &model->tensors,
                        out->override_numbers));
    return available_formats_read(options->kernels_folder, tuning->targets,
                                  &out->available_formats);
}

void request_list_free(request_list_t *requests) {
    available_formats_free(&requests->available_formats);
    free(requests->override_numbers);
    free(requests->tensors);
}

static choice_options_t tensor_options(const request_list_t *requests, size_t index) {
    const size_t number = requests->override_numbers[index];
    choice_options_t options =
        number ? requests->options->overrides.items[number - 1].choice : requests->options->choice;
    options.estimates_all = requests->options->lists_candidates;
    const target_t *const *targets = requests->tuning->targets;
    for (size_t i = 0; i < TARGET_COUNT; i++)
        options.target_prefers_int8 |= targets[i] && targets[i]->prefers_int8;
    return options;
}

static digest_t choice_key(const request_list_t *requests, const tensor_request_t *request) {
    const model_t *model = requests->model;
    digest_t key = digest_with_text(model->calibration_digest, request->hash.hex);
    if (model->calibration.count > 1) /* the name picks its calibration data */
        key = digest_with_text(key, request->layer->name);
    if (advised_io_type(requests)) /* which is cached with the choice */
        key = digest_with_text(key, advised_io_type(requests));
    key = digest_with_available_formats(&requests->available_formats, request->layer, key);
    key = digest_with(key, &request->options.target_prefers_int8, sizeof(bool));
    return digest_with_text(digest_with_text(key, PACKAGE_VERSION),
                            choice_options_name(&request->options).text);
}

static status_t digest_program(digest_t *out) {
    SCOPED(file_unmap) mapped_file_t program = {0};
    TRY(file_map("/proc/self/exe", &program));
    *out = digest_of(program.bytes, program.size);
    return OK;
}

status_t request_list_fill(request_list_t *requests) {
    const selection_t *tensors = &requests->model->tensors;
    const shard_t shard = requests->options->shard;
    TRY(digest_program(&requests->program_digest));
    AUTO_FREE kernel_range_t *ranges = NULL;
    TRY(ALLOCATE(ranges, tensors->count));
    TRY(shard_kernels(shard, tensors, kernels_per_tensor(requests), ranges));
    TRY(ALLOCATE(requests->tensors, tensors->count));
    requests->count = tensors->count;
    for (size_t i = 0; i < tensors->count; i++) {
        tensor_request_t *request = &requests->tensors[i];
        *request = (tensor_request_t){.index = i,
                                      .layer = tensors->layers[i],
                                      .options = tensor_options(requests, i),
                                      .kernels = ranges[i],
                                      .is_in_another_shard =
                                          shard.count && ranges[i].first == ranges[i].last};
        if (request->is_in_another_shard && requests->options->max_size.amount == 0)
            continue;
        log_activity("reading tensor %zu of %zu", i + 1, tensors->count);
        request->hash = model_has_weights(requests->model) ? layer_digest(request->layer)
                                                           : stand_in_digest(request->layer);
        request->choice_key = choice_key(requests, request);
    }
    return OK;
}

void request_set_storage(const request_list_t *requests, tensor_request_t *request,
                         const format_t *storage) {
    request->options.has_storage = true;
    request->options.storage = *storage;
    request->choice_key = choice_key(requests, request);
}

opscope_type target_io_type(const request_list_t *requests, const target_t *target) {
    if (requests->options->has_io_type)
        return requests->options->io_type;
    /* f32 holds any model's activations. A target that prefers 16 bits must follow the model. */
    return target->io_type == OPSCOPE_F32 ? OPSCOPE_F32 : requests->model->float_type;
}

const char *advised_io_type(const request_list_t *requests) {
    const target_t *cuda = requests->tuning->targets[OPSCOPE_CUDA];
    return cuda && requests->options->weights_only ? io_type_name(target_io_type(requests, cuda))
                                                   : NULL;
}

problem_t target_problem(const request_list_t *requests, const tensor_request_t *request,
                         const format_choice_t *choice, const target_t *target) {
    problem_t problem = {.format = choice->format,
                         .n = request->layer->rows,
                         .k = request->layer->cols,
                         .io_type = target_io_type(requests, target)};
    /* Targets share a format, but by default X is quantized only for those that gain by it. */
    if (request->options.has_activations || target->prefers_int8)
        problem.activations = choice->activations;
    available_activations(&requests->available_formats, request->layer, &choice->format, target,
                          &problem.activations);
    return problem;
}

bool wants_ggml_plans(const request_list_t *requests, const tensor_request_t *request,
                      const format_choice_t *choice, const target_t *target) {
    const problem_t problem = target_problem(requests, request, choice, target);
    /* The plug-in runs only weights that were quantized already. */
    return target->packer->target == OPSCOPE_CPU && request->layer->import &&
           !request->options.has_activations && needs_ggml_plans(&problem);
}

kernel_range_t target_kernels(const request_list_t *requests, const tensor_request_t *request,
                              const target_t *target) {
    kernel_range_t range = request->kernels;
    while (range.first < range.last && kernel_tuner(requests, range.first)->target != target)
        range.first++;
    while (range.first < range.last && kernel_tuner(requests, range.last - 1)->target != target)
        range.last--;
    return range;
}

kernel_request_t kernel_request(const request_list_t *requests, const tensor_request_t *request,
                                const format_choice_t *choice, size_t kernel) {
    const size_t *batches = requests->options->batches;
    const size_t batch_count = requests->options->batch_count, batch_index = kernel % batch_count;
    tuner_t *tuner = kernel_tuner(requests, kernel);
    kernel_request_t out = {.tensor_name = request->layer->name,
                            .tuner = tuner,
                            .problem = target_problem(requests, request, choice, tuner->target),
                            .batch = batches[batch_index],
                            .next_batch =
                                batch_index + 1 < batch_count ? batches[batch_index + 1] : 0};
    out.problem.arch = tuner->arch;
    out.problem.failed_selftests = tuner->failed_selftests;
    out.problem.multiprocessors = tuner->device.multiprocessors;
    out.key = problem_signature(tuner, &out.problem);
    name_append(&out.key, " %zu", kernel);
    return out;
}
