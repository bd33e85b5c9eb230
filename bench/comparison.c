/* Checks, prints and saves the comparisons of our kernels with their peers. */
#include "bench/comparison.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "base/log.h"
#include "runtime/cpu.h"

void shape_comparisons_free(shape_comparisons_t *at_shape) {
    timing_set_free(&at_shape->timings);
    synthetic_set_free(&at_shape->weight_set);
}

status_t warn_if_unavailable(status_t outcome) {
    static buffer_t warned;
    if (outcome != UNAVAILABLE)
        return outcome;
    if (!strstr(buffer_text(&warned), failure_message())) {
        log_warning("%s", failure_message());
        buffer_printf(&warned, "%s\n", failure_message());
    }
    return OK;
}

/* At least 1.5 times the worst error that correct kernels show. Formats under 3 bits get synthetic
 * weights that fit them, and so a tighter bound. */
static double max_plausible_error(const timing_entry_t *entry) {
    const double bits = 8 * (double)entry->implementation.weight_bytes /
                        (double)(entry->weights->rows * entry->weights->cols);
    return bits < 3 ? 0.12 : bits < 7 ? 0.3 : bits < 15 ? 0.15 : 0.01;
}

status_t check_output_errors(const timing_set_t *timings) {
    for (const timing_entry_t *entry = timings->entries; entry < timings->entries + timings->count;
         entry++)
        if (entry->implementation.call && entry->weights &&
            !(entry->error <= max_plausible_error(entry)))
            return FAIL(CHECK_FAILED,
                        "%s has an output error of %.2g at %zu x %zu, so its speed means nothing; "
                        "leave its formats out with --format",
                        entry->implementation.name.text, entry->error, entry->weights->rows,
                        entry->weights->cols);
    return OK;
}

static void print_comparison(const peer_comparison_t *comparison, double operations) {
    const timing_entry_t *ours = comparison->ours.entry;
    printf("| %-19s | %8.3f | %6.1f | %4.1f | %7.2g ", ours->implementation.name.text,
           1e3 * ours->seconds, operations / ours->seconds / 1e9,
           (double)ours->implementation.weight_bytes / ours->seconds / 1e9, ours->error);
    size_t printed = 0;
    for (size_t i = 0; i < comparison->peer_count; i++) {
        const timing_entry_t *peer = comparison->peers[i].entry;
        if (!peer->implementation.call)
            continue;
        if (printed++)
            printf("| %19s | %8s | %6s | %4s | %7s ", "", "", "", "", "");
        printf("| %-22s | %8.3f | %7.2g | %5.2fx |\n", peer->implementation.name.text,
               1e3 * peer->seconds, peer->error, peer->seconds / ours->seconds);
    }
    if (!printed)
        printf("| | | | |\n");
}

void print_comparisons(const shape_comparisons_t *at_shape, size_t m) {
    const weight_shape_t shape = at_shape->weight_set.shape;
    printf("\n| ours | ms | GOP/s | GB/s | error | peer | ms | error | speed-up |\n"
           "|---|--:|--:|--:|--:|---|--:|--:|--:|\n");
    for (size_t i = 0; i < at_shape->count; i++)
        print_comparison(&at_shape->comparisons[i],
                         2 * (double)m * (double)shape.n * (double)shape.k);
    fflush(stdout);
}

static json_t *samples_to_json(const timing_entry_t *entry, size_t repetitions) {
    json_t *seconds = json_array();
    for (size_t i = 0; i < repetitions; i++)
        json_array_append_new(seconds, json_from_number(entry->samples[i]));
    return seconds;
}

static json_t *implementation_to_json(const compared_entry_t *compared, size_t repetitions) {
    const implementation_t *implementation = &compared->entry->implementation;
    return json_pack("{ss ss ss ss sI sb sb sb so so}", "library", compared->library, "name",
                     implementation->name.text, "version", implementation->version.text, "weights",
                     compared->kind, "bytes", (json_int_t)implementation->weight_bytes, "is_float",
                     implementation->is_float, "is_bf16", implementation->is_bf16, "is_int16",
                     implementation->is_int16, "error", json_from_number(compared->entry->error),
                     "seconds", samples_to_json(compared->entry, repetitions));
}

static json_t *limits_to_json(const timing_set_t *timings) {
    static const char *const keys[LIMIT_COUNT] = {"read", "integer", "float", "bf16"};
    json_t *limits = json_object();
    for (const timing_entry_t *entry = timings->entries; entry < timings->entries + LIMIT_COUNT;
         entry++)
        if (entry->implementation.call)
            json_object_set_new(limits, keys[entry - timings->entries],
                                json_pack("{ss sI so}", "name", entry->implementation.name.text,
                                          "amount", (json_int_t)entry->implementation.weight_bytes,
                                          "seconds", samples_to_json(entry, timings->repetitions)));
    return limits;
}

static json_t *comparison_to_json(const shape_comparisons_t *at_shape,
                                  const peer_comparison_t *comparison, size_t m, size_t threads) {
    const size_t repetitions = at_shape->timings.repetitions;
    const weight_shape_t shape = at_shape->weight_set.shape;
    char cpu[128];
    opscope_cpu_name(cpu, sizeof cpu);
    json_t *peers = json_array();
    for (const compared_entry_t *peer = comparison->peers;
         peer < comparison->peers + comparison->peer_count; peer++)
        if (peer->entry->implementation.call)
            json_array_append_new(peers, implementation_to_json(peer, repetitions));
    return json_pack("{sb ss so ss sI sI sI sI so so so}", "was_contended",
                     at_shape->timings.was_contended, "study", at_shape->study->name, "cpu",
                     json_from_text(cpu), "effort", effort_name(at_shape->options->effort), "n",
                     (json_int_t)shape.n, "k", (json_int_t)shape.k, "m", (json_int_t)m, "threads",
                     (json_int_t)threads, "limits", limits_to_json(&at_shape->timings), "ours",
                     implementation_to_json(&comparison->ours, repetitions), "peers", peers);
}

static status_t results_path(const shape_comparisons_t *at_shape, path_t *out) {
    const weight_shape_t shape = at_shape->weight_set.shape;
    return path_printf(out, "%s/results/%s-%zux%zu.json", at_shape->options->folder,
                       at_shape->study->name, shape.n, shape.k);
}

static short_name_t result_key(short_name_t name, size_t m, size_t threads) {
    name_append(&name, "; M = %zu; threads = %zu", m, threads);
    return name;
}

bool is_saved(const shape_comparisons_t *at_shape, const bench_case_t *bench_case, size_t m,
              size_t threads) {
    path_t file;
    json_auto_t *results =
        results_path(at_shape, &file) == OK ? json_load_file(file.text, 0, NULL) : NULL;
    const json_t *saved = json_object_get(
        results,
        result_key(case_name(bench_case->format, bench_case->activations), m, threads).text);
    return json_is_false(json_object_get(saved, "was_contended"));
}

status_t save_comparisons(const shape_comparisons_t *at_shape, size_t m, size_t threads) {
    path_t folder, file;
    TRY(path_printf(&folder, "%s/results", at_shape->options->folder));
    TRY(results_path(at_shape, &file));
    json_auto_t *results =
        access(file.text, F_OK) == 0 ? json_load_file(file.text, 0, NULL) : json_object();
    if (!json_is_object(results))
        return FAIL(BAD_INPUT, "%s does not hold the benchmark's results; remove it", file.text);
    for (const peer_comparison_t *comparison = at_shape->comparisons;
         comparison < at_shape->comparisons + at_shape->count; comparison++) {
        const short_name_t key =
            result_key(comparison->ours.entry->implementation.name, m, threads);
        if (json_object_set_new(results, key.text,
                                comparison_to_json(at_shape, comparison, m, threads)) != 0)
            return FAIL(SYSTEM_ERROR, "out of memory for the results");
    }
    SCOPED(buffer_free) buffer_t text = {0};
    TRY(json_append(results, &text));
    TRY(folder_create(folder.text, 0777));
    return file_replace(file.text, NULL, buffer_text(&text), text.size);
}
