/* Runs the format search of probes/select/ on one tensor. */
#include "pipeline/stages/choose.h"

#include <stdio.h>

#include "weights/quantize/error_feedback.h"

status_t stage_choose(const request_list_t *requests, const tensor_request_t *request,
                      source_tensor_t *source, cache_t *cache, tensor_format_t *format,
                      encoded_t *quantized) {
    const layer_t *layer = request->layer;
    choice_options_t options = request->options;
    AUTO_FREE available_format_t *available = NULL;
    TRY(available_formats_of_layer(&requests->available_formats, layer, &available,
                                   &options.available_format_count));
    options.available_formats = available;

    if (!source->quant_source.prequantized || !keeps_any_codes(&options) ||
        source_calibration(source))
        TRY(source_tensor_measure(source));

    format_choice_t *choice = &format->choice;
    choice_free(choice);
    encoded_free(quantized);
    TRY(choose_format(&source->quant_source, source_calibration(source), &options, choice,
                      quantized));
    format->budgeted_error = budgeted_error(&choice->error);
    TRY(sketch_layer(&source->layer, &format->sketch));
    format->is_known = true;

    format->was_hurried = source->fitting == FIT_WITHOUT_FEEDBACK && !choice->kept;
    if (format->was_hurried && !choice->exact && benefits_from_feedback(&choice->format) &&
        !choice->remark[0])
        snprintf(
            choice->remark, sizeof choice->remark,
            "--time-limit left no time for error feedback, which makes it less accurate; allow "
            "more time");
    if (!format->keeps_candidates) {
        free(choice->results);
        choice->results = NULL;
        choice->result_count = 0;
    }
    json_auto_t *entry =
        tensor_format_to_json(format, layer->rows, layer->cols, advised_io_type(requests));
    if (!format->was_hurried)
        cache_put_json(cache, CACHED_CHOICE, choice_cache_key(requests, request), entry);
    return OK;
}
