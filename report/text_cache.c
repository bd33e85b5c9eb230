/* Renders the JSON reports as text, so that the two cannot disagree. */
#include "report/text_cache.h"

#include <math.h>
#include <string.h>

#include "report/numbers.h"
#include "report/text.h"

static void write_search_table(const json_t *searches, const char *last_column, buffer_t *out) {
    static const char row[] = "%-12.12s  %-15s %-*s  %-9s %-9s %5s %7s %9s  %-10s %s\n";
    size_t format_width = strlen("format");
    for (size_t i = 0; i < json_array_size(searches); i++)
        format_width =
            max_size(format_width, strlen(json_text_of(json_array_get(searches, i), "storage")));
    if (json_array_size(searches))
        buffer_printf(out, row, "key", "shape", (int)format_width, "format", "X", "arch", "M",
                      "threads", "time", last_column, "kernel");
    size_t i;
    const json_t *search;
    json_array_foreach(searches, i, search) {
        short_name_t shape = {0};
        name_append(&shape, "%.0f x %.0f", json_number_of(search, "rows"),
                    json_number_of(search, "cols"));
        buffer_printf(
            out, row, json_text_of(search, "key"), shape.text, (int)format_width,
            json_text_of(search, "storage"), json_text_of(search, "activations"),
            json_text_of(search, "arch"), number_text(json_number_of(search, "batch"), 0, "").text,
            number_text(json_number_of(search, "threads"), 0, "").text,
            time_text(json_number_of(search, "microseconds")).text,
            json_text_of(search,
                         json_has_text(search, "role", "unfinished") ? "role" : last_column),
            json_text_of(search, "kernel"));
    }
    if (json_array_size(searches))
        buffer_printf(out, "\n");
}

void write_cache_list_text(const json_t *report, buffer_t *out) {
    write_search_table(json_object_get(report, "searches"), "effort", out);
    static const char *const kinds[][2] = {{"searches", "searches"},
                                           {"objects", "compiled objects"},
                                           {"choices", "format choices"},
                                           {"seeds", "warm starts for later searches"},
                                           {"gates", "passed self-tests of GPU instructions"}};
    buffer_printf(out, "%s holds:\n", json_text_of(report, "cache"));
    double total_bytes = 0;
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        const json_t *entries = json_object_get(json_object_get(report, "entries"), kinds[i][0]);
        const double bytes = json_number_of(entries, "bytes");
        buffer_printf(out, "  %9s  %s: %.0f\n", size_text(bytes).text, kinds[i][1],
                      json_number_of(entries, "count"));
        total_bytes += bytes;
    }
    buffer_printf(out, "  %9s  in total\n", size_text(total_bytes).text);
    if (json_number_of(report, "unknown_searches") > 0)
        buffer_printf(out, "Searches for a target or format that this build lacks: %.0f.\n",
                      json_number_of(report, "unknown_searches"));
}

static double sort_key(const json_t *trial) {
    return fmin(json_number_of(trial, "microseconds"), INFINITY);
}

static void write_candidates(const json_t *search, buffer_t *out) {
    json_auto_t *remaining = json_copy(json_object_get(search, "candidates"));
    while (json_array_size(remaining)) {
        size_t best = 0;
        for (size_t i = 1; i < json_array_size(remaining); i++)
            best =
                sort_key(json_array_get(remaining, i)) < sort_key(json_array_get(remaining, best))
                    ? i
                    : best;
        const json_t *candidate = json_array_get(remaining, best);
        const bool has_won = json_has_text(candidate, "kernel", json_text_of(search, "kernel"));
        buffer_printf(out, "  %c %9s  %s%s%s\n", has_won ? '*' : ' ',
                      time_text(json_number_of(candidate, "microseconds")).text,
                      json_text_of(candidate, "kernel"),
                      *json_text_of(candidate, "rejected") ? ", rejected: " : "",
                      json_text_of(candidate, "rejected"));
        json_array_remove(remaining, best);
    }
}

void write_cache_searches_text(const json_t *report, buffer_t *out) {
    size_t i;
    const json_t *search;
    json_array_foreach(json_object_get(report, "searches"), i, search) {
        buffer_printf(out, "%s%s (%s)\n  %.0f x %.0f, %s, activations %s, I/O %s, M = %.0f\n",
                      i ? "\n" : "", json_text_of(search, "key"), json_text_of(search, "role"),
                      json_number_of(search, "rows"), json_number_of(search, "cols"),
                      json_text_of(search, "storage"), json_text_of(search, "activations"),
                      json_text_of(search, "io_type"), json_number_of(search, "batch"));
        buffer_printf(out, "  %s on %s", json_text_of(search, "arch"),
                      *json_text_of(search, "device") ? json_text_of(search, "device")
                                                      : "no device");
        if (!isnan(json_number_of(search, "threads")))
            buffer_printf(out, ", threads: %.0f", json_number_of(search, "threads"));
        buffer_printf(out, "; %s; effort: %s\n  by %s with %s; last used %s\n",
                      json_text_of(search, "timing"), json_text_of(search, "effort"),
                      json_text_of(search, "generator"), json_text_of(search, "compiler"),
                      json_text_of(search, "used"));
        write_candidates(search, out);
    }
}

void write_cache_inspect_text(const json_t *report, buffer_t *out) {
    static const char *const outcomes[][2] = {{"device", "verified on a device"},
                                              {"simulator", "verified on the simulator"},
                                              {"emulator", "verified under an emulator"},
                                              {"none", "that nothing here can run"}};
    size_t i;
    const json_t *problem;
    json_array_foreach(json_object_get(report, "problems"), i, problem) {
        buffer_printf(out, "%s%s/%s: %s\n",
                      json_is_true(json_object_get(problem, "removed")) ? "Removed " : "",
                      json_text_of(problem, "kind"), json_text_of(problem, "key"),
                      json_text_of(problem, "problem"));
    }
    buffer_printf(out, "Entries that match their checksums: %.0f.\n",
                  json_number_of(report, "whole"));
    for (i = 0; i < COUNT_OF(outcomes); i++) {
        const double count = json_number_of(json_object_get(report, "verified"), outcomes[i][0]);
        if (count > 0)
            buffer_printf(out, "Best kernels %s: %.0f.\n", outcomes[i][1], count);
    }
}

void write_cache_prune_text(const json_t *report, buffer_t *out) {
    const json_t *removed = json_object_get(report, "removed"),
                 *left = json_object_get(report, "left");
    buffer_printf(
        out, "%s %.0f (%s), leaving %.0f (%s).\n",
        json_is_true(json_object_get(report, "dry_run")) ? "Entries that would be removed:"
                                                         : "Entries removed:",
        json_number_of(removed, "count"), size_text(json_number_of(removed, "bytes")).text,
        json_number_of(left, "count"), size_text(json_number_of(left, "bytes")).text);
}

void write_cache_merge_text(const json_t *report, buffer_t *out) {
    buffer_printf(out,
                  "Merged into %s: %.0f added, %.0f replaced by better searches, %.0f already "
                  "there, %.0f unreadable.\n",
                  json_text_of(report, "cache"), json_number_of(report, "added"),
                  json_number_of(report, "replaced"), json_number_of(report, "kept"),
                  json_number_of(report, "unreadable"));
}

void write_cache_key_text(const json_t *report, buffer_t *out) {
    buffer_printf(out, "%s\n", json_text_of(report, "key"));
}

void write_cache_export_text(const json_t *report, buffer_t *out) {
    write_search_table(json_object_get(report, "plans"), "verified", out);
    write_linking_text(json_object_get(report, "library"), out);
}
