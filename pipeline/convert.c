/* Chooses a format, or replays the choice that the cache has. */
#include "pipeline/convert.h"

#include "base/log.h"
#include "pipeline/sketch.h"
#include "probes/select/choice_json.h"

void conversion_free(conversion_t *subject) {
    calibration_free(&subject->data);
    opened_layer_free(&subject->opened);
    choice_free(&subject->chosen);
    encoded_free(&subject->tensor);
    json_decref(subject->entry);
}

static status_t choose_afresh(const job_t *state, quant_source_t *from, conversion_t *out) {
    choice_options_t wanted = tensor_options(state, out->index);
    AUTO_FREE available_format_t *offers = NULL;
    TRY(available_formats_of_layer(&state->offers, state->tensors.layers[out->index], &offers,
                                   &wanted.available_format_count));
    wanted.available_formats = offers;
    return choose_format(from, out->data.importance ? &out->data : NULL, &wanted, &out->chosen,
                         &out->tensor);
}

/* These are cached with the choice, so that a report needs no pass over the weights. */
static status_t add_source_facts(const job_t *state, const opened_layer_t *opened,
                                 json_t *members) {
    json_t *sketch;
    TRY(sketch_layer(opened, &sketch));
    json_t *facts = json_pack("{s:o, s:s*}", "sketch", sketch, "io_type", advised_io_type(state));
    return json_object_update_new(members, facts) == 0 ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

static status_t settle_format(job_t *state, quant_source_t *from, conversion_t *out) {
    const digest_t key = cached_choice_key(state, out->index);
    json_auto_t *members = cache_get_json(&state->shop.cache, CACHED_CHOICE, key);
    bool is_settled = false;
    if (members && choice_from_json(members, &out->chosen) &&
        (from->prequantized || !out->chosen.kept))
        TRY(choice_replay(from, &out->chosen, &out->tensor, &is_settled));
    if (!is_settled) {
        TRY(choose_afresh(state, from, out));
        json_decref(members);
        members = choice_to_json(&out->chosen, out->opened.rows.rows, out->opened.rows.cols);
        TRY(add_source_facts(state, &out->opened, members));
        cache_put_json(&state->shop.cache, CACHED_CHOICE, key, members);
    }
    out->entry = tensor_entry(state, out->index, members);
    return out->entry ? OK : FAIL(SYSTEM_ERROR, "out of memory");
}

status_t convert(job_t *state, size_t index, conversion_t *out) {
    const layer_t *subject = state->tensors.layers[index];
    *out = (conversion_t){.index = index, .name = subject->name};
    log_progress(schedule_progress(&state->order), "%s: converting, %zu of %zu", out->name,
                 state->order.current + 1, state->order.count);
    TRY(layer_open(subject, &out->opened));
    if (state->options->calibration)
        TRY(with_context(
            state->options->calibration,
            calibration_load(&state->calibration, out->name, subject->cols, &out->data)));
    SCOPED(quant_source_free) quant_source_t from = {0};
    TRY(quant_source_open(&out->opened.rows, out->data.importance, &from));
    from.prequantized = opened_layer_encoded(&out->opened);
    TRY(settle_format(state, &from, out));
    if (out->chosen.kept) {
        encoded_move(&out->opened.imported, &out->tensor);
        out->opened.rows = encoded_rows(&out->tensor);
    }
    return lock_record_format(&state->lock, out->name, &out->chosen.format, &out->tensor);
}

packed_tensor_t conversion_record(const job_t *state, const conversion_t *subject,
                                  const target_t *wanted) {
    const layer_t *whole = state->tensors.layers[subject->index];
    return (packed_tensor_t){
        .order = subject->index,
        .name = subject->name,
        .packer = wanted->packer,
        .format = subject->chosen.format,
        .n = whole->rows,
        .k = whole->cols,
        .activations = target_activations(state, subject->index, &subject->chosen, wanted)};
}

status_t pack_layer(job_t *state, size_t index, weights_writer_t *weights, json_t **entry) {
    SCOPED(conversion_free) conversion_t made = {0};
    SCOPED(buffer_free) buffer_t packed = {0};
    TRY(convert(state, index, &made));
    for (size_t i = 0; i < TARGET_COUNT; i++) {
        if (!state->shop.targets[i])
            continue;
        const packed_tensor_t record = conversion_record(state, &made, state->shop.targets[i]);
        TRY(pack_tensor(record.packer, &made.tensor, &packed));
        TRY(weights_writer_add(weights, &record, packed.data, packed.size));
    }
    *entry = json_incref(made.entry);
    return OK;
}
