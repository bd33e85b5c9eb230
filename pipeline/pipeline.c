/* How a tensor becomes a bundle: read, choose, quantize, pack, tune, verify, write. Each stage is a
 * file in stages/, and is given only its own inputs.
 *
 * A run first looks up what the cache and the lock file already know. If they know everything and
 * the bundle holds it, no stage runs. Otherwise a new bundle is built beside it and swapped in. */
#include "pipeline/pipeline.h"

#include <math.h>

#include "base/clock.h"
#include "base/log.h"
#include "pipeline/fallback.h"
#include "pipeline/ggml_plans.h"
#include "pipeline/lookup.h"
#include "pipeline/sizes.h"
#include "pipeline/stages/choose.h"
#include "pipeline/stages/pack.h"
#include "pipeline/stages/quantize.h"
#include "pipeline/stages/read.h"
#include "pipeline/stages/tune.h"
#include "pipeline/stages/verify.h"
#include "pipeline/stages/write.h"
#include "pipeline/warnings.h"

/* What lasts for a whole run. No other file sees it. */
typedef struct {
    const pipeline_options_t *options;
    model_t model;
    request_list_t requests;
    tuning_context_t tuning;
    lock_file_t lock;
    schedule_t schedule;
    plan_set_t plans, ggml_plans;
    bundle_writer_t *writer; /* NULL in a shard, which only fills the cache */
    pipeline_result_t *result;
} pipeline_t;

static void pipeline_free(pipeline_t *pipeline) {
    tuning_context_close(&pipeline->tuning);
    lock_close(&pipeline->lock);
    request_list_free(&pipeline->requests);
    model_close(&pipeline->model);
    schedule_free(&pipeline->schedule);
    plan_set_free(&pipeline->plans);
    plan_set_free(&pipeline->ggml_plans);
}

/* One tensor, in the order of the stages. */

/* Choosing measures candidates by quantizing them, and keeps the winner's codes. So the quantize
 * stage has work only for a cached choice, or for a checkpoint's own codes. */
static status_t choose_and_quantize(pipeline_t *pipeline, const tensor_request_t *request,
                                    source_tensor_t *source, tensor_format_t *format,
                                    encoded_t *quantized) {
    cache_t *cache = &pipeline->tuning.cache;
    bool is_as_chosen;
    if (!format->is_known)
        TRY(stage_choose(&pipeline->requests, request, source, cache, format, quantized));
    TRY(stage_quantize(source, &format->choice, quantized, &is_as_chosen));
    if (!is_as_chosen) { /* a cached choice that this machine does not reproduce */
        TRY(stage_choose(&pipeline->requests, request, source, cache, format, quantized));
        TRY(stage_quantize(source, &format->choice, quantized, &is_as_chosen));
    }
    return lock_record_format(&pipeline->lock, request->layer->name, &format->choice.format,
                              source->is_stand_in ? &(encoded_t){0} : quantized);
}

/* A cached winner that fails is replaced by a new search, unless the lock file demands it. */
static status_t tune_and_verify(const kernel_request_t *request, const tune_options_t *options,
                                const verifier_t *verifier, tuned_kernel_t *kernel,
                                library_plan_t *plan, double *output_error) {
    const bool was_known = kernel_has_winner(kernel);
    status_t status = stage_tune(request, options, kernel, plan);
    if (status == OK)
        status = stage_verify(verifier, request, plan, output_error);
    if (!was_known)
        return status;
    if (status != CHECK_FAILED || options->is_locked)
        return with_context(kernel->search.winner.name, status);
    TRY(stage_tune_again(request, options, kernel, plan));
    return stage_verify(verifier, request, plan, output_error);
}

/* The first tensor that needs a kernel tunes it. Later ones only verify it on their own weights. */
static status_t add_kernel(pipeline_t *pipeline, const kernel_request_t *request,
                           const verifier_t *verifier, kernel_result_t *out) {
    const tune_options_t options = {.limits = schedule_begin_search(&pipeline->schedule),
                                    .cache_only = pipeline->options->cache_only,
                                    .is_locked = pipeline->options->is_locked,
                                    .progress = schedule_progress(&pipeline->schedule)};
    kernel_table_t *kernels = &pipeline->result->kernels;
    tuned_kernel_t *kernel;
    library_plan_t *plan;
    bool is_new;
    TRY(kernel_table_entry(kernels, request, &kernel));
    TRY(plan_set_entry(&pipeline->plans, request->key, &plan, &is_new));
    double output_error = NAN;
    if (is_new) {
        TRY(lookup_winner(&pipeline->lock, request, &options.limits, kernel));
        TRY(tune_and_verify(request, &options, verifier, kernel, plan, &output_error));
        TRY(record_winner(&pipeline->lock, request, kernels, kernel));
        if (pipeline->options->baseline)
            TRY(baseline_retime(pipeline->options->baseline, request->tuner, request->tensor_name,
                                &request->problem, request->batch, plan, &kernel->search));
    } else {
        TRY(stage_verify(verifier, request, plan, &output_error));
    }
    *out = kernel_result_of(kernel, !is_new, output_error);
    schedule_end_search(&pipeline->schedule, out->tried);
    return OK;
}

/* `range` has the batch sizes of one architecture. */
static status_t add_base_plans(pipeline_t *pipeline, const tensor_request_t *request,
                               kernel_range_t range, const tensor_result_t *tensor) {
    for (size_t i = range.first; i < range.last; i++) {
        const kernel_request_t kernel =
            kernel_request(&pipeline->requests, request, &tensor->format->choice, i);
        const tuned_kernel_t *tuned = tensor->kernels[i - request->kernels.first].kernel;
        TRY(add_base_plan(&pipeline->tuning, &kernel, &tuned->search.winner, &pipeline->plans));
    }
    return OK;
}

/* Every architecture and batch size in `range`, which are of one target. */
static status_t add_kernels(pipeline_t *pipeline, const tensor_request_t *request,
                            kernel_range_t range, const verifier_t *verifier,
                            tensor_result_t *tensor) {
    const request_list_t *requests = &pipeline->requests;
    for (size_t i = range.first; i < range.last;) {
        tuner_t *tuner = kernel_tuner(requests, i);
        const size_t first = i;
        worker_set_fixture(&tuner->worker, &verifier->fixture);
        for (; i < range.last && kernel_tuner(requests, i) == tuner; i++) {
            const kernel_request_t kernel =
                kernel_request(requests, request, &tensor->format->choice, i);
            TRY(add_kernel(pipeline, &kernel, verifier,
                           &tensor->kernels[i - request->kernels.first]));
        }
        if (pipeline->writer)
            TRY(add_base_plans(pipeline, request, (kernel_range_t){first, i}, tensor));
        if (verifier->has_ggml_fixture) {
            const kernel_request_t kernel =
                kernel_request(requests, request, &tensor->format->choice, first);
            TRY(add_ggml_plans(tuner, &kernel.problem, &verifier->ggml_fixture,
                               &pipeline->plans.library, &pipeline->ggml_plans));
        }
        if (pipeline->tuning.tuner_count > 1) /* a worker holds many copies of the weights */
            worker_stop(&tuner->worker);
    }
    return pipeline->writer ? add_fallback(&pipeline->tuning, &verifier->fixture, &pipeline->plans)
                            : OK;
}

static status_t add_target(pipeline_t *pipeline, const tensor_request_t *request,
                           const target_t *target, source_tensor_t *source, encoded_t *quantized,
                           tensor_result_t *tensor) {
    const kernel_range_t range = target_kernels(&pipeline->requests, request, target);
    const bool has_kernels = range.first < range.last;
    if (!has_kernels && !pipeline->options->weights_only)
        return OK;
    const problem_t problem =
        target_problem(&pipeline->requests, request, &tensor->format->choice, target);
    SCOPED(packed_weights_free) packed_weights_t packed = {0};
    TRY(stage_pack(request, &problem, target->packer, quantized, &packed));
    if (has_kernels) {
        SCOPED(verifier_free) verifier_t verifier = {0};
        TRY(verifier_create(source, quantized, &packed, problem.io_type, &verifier));
        if (pipeline->writer &&
            wants_ggml_plans(&pipeline->requests, request, &tensor->format->choice, target))
            TRY(verifier_add_ggml_fixture(quantized, &packed, &verifier));
        if (range.last == request->kernels.last) { /* the last target: make room for the worker */
            encoded_free(quantized);
            source_tensor_free(source);
        }
        TRY(add_kernels(pipeline, request, range, &verifier, tensor));
    }
    return pipeline->writer ? stage_write(pipeline->writer, &packed) : OK;
}

/* A known format is fitted as it was before, and a lock file needs bytes that can be made again. */
static fitting_t choose_fitting(const pipeline_t *pipeline, const tensor_request_t *request,
                                const tensor_format_t *format) {
    const pipeline_options_t *options = pipeline->options;
    const layer_t *layer = request->layer;
    if (layer->import && keeps_any_codes(&request->options) && !options->kernels_folder)
        return FIT_WITHOUT_FEEDBACK;
    const bool may_hurry = options->calibration && !options->lock_path;
    const bool hurries =
        format->is_known ? format->was_hurried
                         : may_hurry && schedule_lacks_time_for_feedback(&pipeline->schedule,
                                                                         layer->rows, layer->cols);
    return hurries ? FIT_WITHOUT_FEEDBACK : FIT_IN_FULL;
}

static status_t add_tensor(pipeline_t *pipeline, const tensor_request_t *request,
                           tensor_result_t *tensor) {
    SCOPED(source_tensor_free) source_tensor_t source = {0};
    SCOPED(encoded_free) encoded_t quantized = {0};
    TRY(stage_read(&pipeline->model, request->layer,
                   choose_fitting(pipeline, request, tensor->format), &source));
    TRY(choose_and_quantize(pipeline, request, &source, tensor->format, &quantized));
    for (size_t i = 0; i < TARGET_COUNT; i++)
        if (pipeline->tuning.targets[i])
            TRY(add_target(pipeline, request, pipeline->tuning.targets[i], &source, &quantized,
                           tensor));
    tensor->status = TENSOR_BUILT;
    return OK;
}

/* A whole run. */

static tensor_work_t work_left(const pipeline_t *pipeline, tensor_status_t status) {
    /* A shard only fills the cache, so it skips a cached tensor unless a baseline must time it. */
    if (status == TENSOR_CACHED)
        return pipeline->writer || pipeline->options->baseline ? WORK_WITHOUT_SEARCHES : WORK_NONE;
    return status == TENSOR_PENDING ? WORK_WITH_SEARCHES : WORK_NONE;
}

static status_t add_tensors(pipeline_t *pipeline) {
    schedule_t *schedule = &pipeline->schedule;
    tensor_result_t *tensors = pipeline->result->tensors;
    for (size_t i = 0; i < pipeline->result->tensor_count; i++)
        schedule->work[i] = work_left(pipeline, tensors[i].status);
    for (schedule_begin(schedule); schedule_current(schedule); schedule_end_tensor(schedule)) {
        const size_t i = schedule_current(schedule)->index;
        log_progress(schedule_progress(schedule), "%s: %s, %zu of %zu", tensors[i].name,
                     model_has_weights(&pipeline->model) ? "converting" : "preparing",
                     schedule->position + 1, schedule->count);
        TRY(with_context(tensors[i].name,
                         add_tensor(pipeline, &pipeline->requests.tensors[i], &tensors[i])));
        schedule_skip_searches(schedule, kernels_per_tensor(&pipeline->requests) -
                                             tensors[i].kernel_count); /* other shards' */
    }
    return OK;
}

static status_t build_bundle(pipeline_t *pipeline) {
    SCOPED(bundle_writer_free) bundle_writer_t writer = {0};
    note_quantized_gguf_floats(&pipeline->requests);
    TRY(bundle_writer_open(&pipeline->result->bundle, &writer));
    pipeline->writer = &writer;
    const status_t status = add_tensors(pipeline);
    pipeline->writer = NULL;
    TRY(status);
    TRY(append_ggml_plans(&pipeline->ggml_plans, &pipeline->plans.library));
    return bundle_writer_finish(&writer, &pipeline->requests, &pipeline->plans.library,
                                pipeline->result);
}

static status_t update_bundle(pipeline_t *pipeline) {
    const pipeline_options_t *options = pipeline->options;
    pipeline_result_t *result = pipeline->result;
    const bool must_build =
        options->baseline || options->is_locked || !lock_is_complete(&pipeline->lock);
    result->bundle.was_up_to_date = !must_build && reuse_bundle(&pipeline->requests, result);
    if (!result->bundle.was_up_to_date)
        TRY(build_bundle(pipeline));
    result->bundle.is_in_place = true;
    return options->lock_path ? lock_save(&pipeline->lock, &result->has_lock_changed) : OK;
}

static status_t run_shard(pipeline_t *pipeline) {
    TRY(cache_require_writable(&pipeline->tuning.cache));
    return add_tensors(pipeline);
}

/* Bad input is refused before the devices are found and tested, which takes longer. */
static status_t set_up(pipeline_t *pipeline, double start) {
    const pipeline_options_t *options = pipeline->options;
    tuning_context_t *tuning = &pipeline->tuning;
    request_list_t *requests = &pipeline->requests;
    destination_t destination;
    TRY(pipeline_destination(options, &destination));
    TRY(options->weights.path
            ? model_open(&options->weights, options->calibration, &pipeline->model)
            : model_of_shapes(&options->shapes, &options->choice.format, &pipeline->model));
    TRY(request_list_open(options, &pipeline->model, tuning, requests));
    TRY(lock_open(options->lock_path, options->is_locked, &pipeline->lock));

    TRY(tuning_context_open(&options->tuning, tuning));
    if (!options->weights_only)
        TRY(tuning_context_find_devices(&options->tuning, tuning));
    TRY(tuning_context_run_selftests(tuning));

    TRY(request_list_fill(requests));
    TRY(assign_storages(requests));
    const bool may_search = !options->cache_only && !options->is_locked;
    const search_limits_t limits = {may_search ? options->effort : EFFORT_NONE,
                                    .deadline = start + options->time_limit};
    TRY(schedule_create(&pipeline->model.tensors, requests->override_numbers,
                        kernels_per_tensor(requests), start, limits, &pipeline->schedule));
    if (!model_has_weights(&pipeline->model)) /* each was asked for, however small it is */
        schedule_drop_priorities(&pipeline->schedule);
    TRY(record_requests(&pipeline->lock, requests, &destination.name));
    return pipeline_result_create(requests, &destination, pipeline->result);
}

status_t pipeline_run(const pipeline_options_t *options, pipeline_result_t *out) {
    SCOPED(pipeline_free) pipeline_t pipeline = {.options = options, .result = out};
    TRY(set_up(&pipeline, clock_seconds()));
    TRY(with_context(options->weights.path ? options->weights.path : "--shape",
                     lookup_tensors(&pipeline.requests, &pipeline.lock, &pipeline.schedule, out)));
    out->status = RUN_FAILED;
    TRY(options->shard.count ? run_shard(&pipeline) : update_bundle(&pipeline));
    out->status = RUN_FINISHED;
    out->compilations = tuning_context_compilations(&pipeline.tuning);
    return warn_about_result(out);
}
