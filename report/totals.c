/* Sums tensors. */
#include "report/totals.h"

#include <math.h>
#include <string.h>

static const json_t *kernel_at(const json_t *tensor, size_t index) {
    return json_array_get(json_object_get(tensor, "kernels"), index);
}

static const json_t *first_timed(const json_t *tensor) {
    for (size_t i = 0; kernel_at(tensor, i); i++)
        if (!isnan(json_number_of(kernel_at(tensor, i), "microseconds")))
            return kernel_at(tensor, i);
    return kernel_at(tensor, 0);
}

static void count_in(const json_t *tensor, tensor_totals_t *out) {
    const double weights = json_number_of(tensor, "rows") * json_number_of(tensor, "cols");
    if (!out->first)
        *out = (tensor_totals_t){.first = tensor, .output_error = NAN};
    out->tensors++;
    out->weights += weights;
    out->source_bytes += json_number_of(tensor, "source_bytes");
    out->bytes += round(weights * json_number_of(tensor, "bits_per_weight") / 8);
    out->weight_error = fmax(out->weight_error, json_number_of(tensor, "weight_error"));
    for (size_t i = 0; kernel_at(tensor, i); i++)
        out->output_error =
            fmax(out->output_error, json_number_of(kernel_at(tensor, i), "output_error"));
    out->microseconds += json_number_of(first_timed(tensor), "microseconds");
}

tensor_totals_t sum_all_tensors(const json_t *tensors) {
    tensor_totals_t all = {0};
    for (size_t i = 0; i < json_array_size(tensors); i++)
        count_in(json_array_get(tensors, i), &all);
    return all;
}

/* Every tensor has its kernels in the same order. */
static json_t *pass_through(const json_t *tensors, size_t kernel) {
    const json_t *first = kernel_at(json_array_get(tensors, 0), kernel);
    double sum = 0;
    for (size_t i = 0; i < json_array_size(tensors); i++)
        sum += json_number_of(kernel_at(json_array_get(tensors, i), kernel), "microseconds");
    return json_pack("{s:O, s:O, s:O, s:o, s:o}", "target", json_object_get(first, "target"),
                     "arch", json_object_get(first, "arch"), "batch",
                     json_object_get(first, "batch"), "microseconds", json_from_number(sum),
                     "microseconds_per_token",
                     json_from_number(sum / json_number_of(first, "batch")));
}

void add_totals(json_t *report) {
    const json_t *tensors = json_object_get(report, "tensors");
    const tensor_totals_t all = sum_all_tensors(tensors);
    json_t *passes = json_array();
    for (size_t i = 0; kernel_at(all.first, i); i++)
        json_array_append_new(passes, pass_through(tensors, i));
    json_object_set_new(report, "total",
                        json_pack("{s:I, s:I, s:I, s:I, s:o, s:o, s:o, s:o}", "tensors",
                                  (json_int_t)all.tensors, "weights", (json_int_t)all.weights,
                                  "source_bytes", (json_int_t)fmax(all.source_bytes, 0), "bytes",
                                  (json_int_t)fmax(all.bytes, 0), "bits_per_weight",
                                  json_from_number(8 * all.bytes / all.weights), "weight_error",
                                  json_from_number(all.weight_error), "output_error",
                                  json_from_number(all.output_error), "passes", passes));
}

static const char table_row[] = "%7s  %-15s %-12s %-18s %5s %9s %9s %9s %10s\n";

static void write_tally(const tensor_totals_t *sum, const char *shape, const char *source,
                        const char *stored, buffer_t *out) {
    buffer_printf(out, table_row, number_text(sum->tensors, 0, "").text, shape, source, stored,
                  number_text(8 * sum->bytes / sum->weights, 2, "").text,
                  size_text(sum->bytes).text, error_text(sum->weight_error).text,
                  error_text(sum->output_error).text, time_text(sum->microseconds).text);
}

short_name_t shape_text(const json_t *tensor) {
    short_name_t shape = {0};
    name_append(&shape, "%.0f x %.0f", json_number_of(tensor, "rows"),
                json_number_of(tensor, "cols"));
    return shape;
}

static int compare_sizes(const void *a, const void *b) {
    const tensor_totals_t *left = a, *right = b;
    if (left->bytes != right->bytes)
        return left->bytes > right->bytes ? -1 : 1;
    return strcmp(json_text_of(left->first, "name"), json_text_of(right->first, "name"));
}

size_t sum_tensors_by_shape_and_format(const json_t *tensors, tensor_totals_t *lines) {
    json_auto_t *places = json_object();
    size_t i;
    const json_t *tensor;
    json_array_foreach(tensors, i, tensor) {
        short_name_t key = shape_text(tensor);
        name_append(&key, " %s %s", json_text_of(tensor, "source"), json_text_of(tensor, "format"));
        if (!json_object_get(places, key.text))
            json_object_set_new_nocheck(places, key.text,
                                        json_integer((json_int_t)json_object_size(places)));
        count_in(tensor, &lines[json_integer_value(json_object_get(places, key.text))]);
    }
    qsort(lines, json_object_size(places), sizeof *lines, compare_sizes);
    return json_object_size(places);
}

static void summarize_passes(const json_t *passes, buffer_t *out) {
    bool is_first = true;
    size_t i;
    const json_t *each;
    json_array_foreach(passes, i, each) {
        if (isnan(json_number_of(each, "microseconds")))
            continue;
        if (is_first)
            buffer_printf(out, "\nOne pass through every tensor, as the sum of their times:\n");
        is_first = false;
        buffer_printf(out, "  %s, M = %-4.0f %10s, or %9s per token\n", json_text_of(each, "arch"),
                      json_number_of(each, "batch"),
                      time_text(json_number_of(each, "microseconds")).text,
                      time_text(json_number_of(each, "microseconds_per_token")).text);
    }
}

void write_totals_text(const json_t *report, buffer_t *out) {
    const json_t *tensors = json_object_get(report, "tensors");
    AUTO_FREE tensor_totals_t *lines = NULL;
    if (ALLOCATE(lines, json_array_size(tensors)) != OK) {
        out->failed = true;
        return;
    }
    const tensor_totals_t all = sum_all_tensors(tensors);
    short_name_t batch = {0};
    if (first_timed(all.first))
        name_append(&batch, "M = %.0f", json_number_of(first_timed(all.first), "batch"));
    buffer_printf(out, table_row, "tensors", "shape", "source", "format", "bits", "size", "W error",
                  "Y error", batch.text);
    const size_t count = sum_tensors_by_shape_and_format(tensors, lines);
    for (const tensor_totals_t *each = lines; each < lines + count; each++)
        write_tally(each, shape_text(each->first).text, json_text_of(each->first, "source"),
                    json_text_of(each->first, "format"), out);
    write_tally(&all, "total", size_text(all.source_bytes).text, "", out);
    if (!json_object_get(report, "sweeps"))
        summarize_passes(json_object_get(json_object_get(report, "total"), "passes"), out);
    buffer_printf(out, "\n");
}
