/* Sums tensors. */
#include "report/totals.h"

#include <math.h>
#include <string.h>

static const json_t *kernel_at(const json_t *tensor, size_t index) {
    return json_array_get(json_object_get(tensor, "kernels"), index);
}

const json_t *first_timed_kernel(const json_t *tensor) {
    for (size_t i = 0; kernel_at(tensor, i); i++)
        if (!isnan(json_number_of(kernel_at(tensor, i), "microseconds")))
            return kernel_at(tensor, i);
    return kernel_at(tensor, 0);
}

static void add_tensor(const json_t *tensor, tensor_totals_t *out) {
    const double weights = json_number_of(tensor, "rows") * json_number_of(tensor, "cols");
    if (!out->first)
        *out = (tensor_totals_t){.first = tensor, .weight_error = NAN, .output_error = NAN};
    out->tensors++;
    out->weights += weights;
    out->source_bytes += json_number_of(tensor, "source_bytes");
    out->bytes += round(weights * json_number_of(tensor, "bits_per_weight") / 8);
    out->weight_error = fmax(out->weight_error, json_number_of(tensor, "weight_error"));
    for (size_t i = 0; kernel_at(tensor, i); i++)
        out->output_error =
            fmax(out->output_error, json_number_of(kernel_at(tensor, i), "output_error"));
    out->microseconds += json_number_of(first_timed_kernel(tensor), "microseconds");
}

tensor_totals_t sum_all_tensors(const json_t *tensors) {
    tensor_totals_t total = {0};
    for (size_t i = 0; i < json_array_size(tensors); i++)
        add_tensor(json_array_get(tensors, i), &total);
    return total;
}

/* Every tensor has its kernels in the same order. */
static json_t *sum_pass(const json_t *tensors, size_t kernel) {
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
    const tensor_totals_t total = sum_all_tensors(tensors);
    json_t *passes = json_array();
    for (size_t i = 0; kernel_at(total.first, i); i++)
        json_array_append_new(passes, sum_pass(tensors, i));
    json_object_set_new(report, "total",
                        json_pack("{s:I, s:I, s:I, s:I, s:o, s:o, s:o, s:o}", "tensors",
                                  (json_int_t)total.tensors, "weights", (json_int_t)total.weights,
                                  "source_bytes", (json_int_t)fmax(total.source_bytes, 0), "bytes",
                                  (json_int_t)fmax(total.bytes, 0), "bits_per_weight",
                                  json_from_number(8 * total.bytes / total.weights), "weight_error",
                                  json_from_number(total.weight_error), "output_error",
                                  json_from_number(total.output_error), "passes", passes));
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
    json_auto_t *line_indices = json_object();
    size_t i;
    const json_t *tensor;
    json_array_foreach(tensors, i, tensor) {
        short_name_t key = shape_text(tensor);
        name_append(&key, " %s %s", json_text_of(tensor, "source"), json_text_of(tensor, "format"));
        if (!json_object_get(line_indices, key.text))
            json_object_set_new_nocheck(line_indices, key.text,
                                        json_integer((json_int_t)json_object_size(line_indices)));
        add_tensor(tensor, &lines[json_integer_value(json_object_get(line_indices, key.text))]);
    }
    qsort(lines, json_object_size(line_indices), sizeof *lines, compare_sizes);
    return json_object_size(line_indices);
}
