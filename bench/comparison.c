/* Checks, prints and saves the measurements of contests. */
#include "bench/comparison.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "base/log.h"
#include "runtime/cpu.h"

void shape_comparisons_free(shape_comparisons_t *subject) {
    timing_set_free(&subject->all);
    synthetic_set_free(&subject->shelf);
}

status_t warn_if_unavailable(status_t outcome) {
    static buffer_t said;
    if (outcome != UNAVAILABLE)
        return outcome;
    if (!strstr(buffer_text(&said), failure_message())) {
        log_warning("%s", failure_message());
        buffer_printf(&said, "%s\n", failure_message());
    }
    return OK;
}

/* Over half again the worst that sound kernels show. Under 3 bits, the weights were made to fit. */
static double sane_error(const timing_entry_t *each) {
    const double bits =
        8 * (double)each->side.weight_bytes / (double)(each->weights->rows * each->weights->cols);
    return bits < 3 ? 0.12 : bits < 7 ? 0.3 : bits < 15 ? 0.15 : 0.01;
}

status_t check_output_errors(const timing_set_t *all) {
    for (const timing_entry_t *each = all->entries; each < all->entries + all->count; each++)
        if (each->side.call && each->weights && !(each->error <= sane_error(each)))
            return FAIL(CHECK_FAILED,
                        "%s has an output error of %.2g at %zu x %zu, so its speed means nothing; "
                        "leave its rows out with --format",
                        each->side.name.text, each->error, each->weights->rows,
                        each->weights->cols);
    return OK;
}

static void print_contest(const peer_comparison_t *subject, double operations) {
    const timing_entry_t *ours = subject->ours.entry;
    printf("| %-19s | %8.3f | %6.1f | %4.1f | %7.2g ", ours->side.name.text, 1e3 * ours->seconds,
           operations / ours->seconds / 1e9, (double)ours->side.weight_bytes / ours->seconds / 1e9,
           ours->error);
    size_t printed = 0;
    for (size_t i = 0; i < subject->peer_count; i++) {
        const timing_entry_t *peer = subject->peers[i].entry;
        if (!peer->side.call)
            continue;
        if (printed++)
            printf("| %19s | %8s | %6s | %4s | %7s ", "", "", "", "", "");
        printf("| %-22s | %8.3f | %7.2g | %5.2fx |\n", peer->side.name.text, 1e3 * peer->seconds,
               peer->error, peer->seconds / ours->seconds);
    }
    if (!printed)
        printf("| | | | |\n");
}

void print_comparisons(const shape_comparisons_t *subject, size_t m) {
    const weight_shape_t shape = subject->shelf.shape;
    printf("\n| ours | ms | GOP/s | GB/s | error | peer | ms | error | speed-up |\n"
           "|---|--:|--:|--:|--:|---|--:|--:|--:|\n");
    for (size_t i = 0; i < subject->count; i++)
        print_contest(&subject->contests[i],
                      2 * (double)m * (double)shape.rows * (double)shape.cols);
    fflush(stdout);
}

static json_t *describe_samples(const timing_entry_t *each, size_t rounds) {
    json_t *seconds = json_array();
    for (size_t i = 0; i < rounds; i++)
        json_array_append_new(seconds, json_from_number(each->samples[i]));
    return seconds;
}

static json_t *describe_side(const compared_entry_t *who, size_t rounds) {
    const implementation_t *subject = &who->entry->side;
    return json_pack("{ss ss ss ss sI sb so so}", "library", who->library, "name",
                     subject->name.text, "version", subject->version.text, "weights", who->kind,
                     "bytes", (json_int_t)subject->weight_bytes, "is_float", subject->is_float,
                     "error", json_from_number(who->entry->error), "seconds",
                     describe_samples(who->entry, rounds));
}

static json_t *describe_limits(const timing_set_t *all) {
    static const char *const keys[LIMIT_COUNT] = {"read", "integer", "float"};
    json_t *limits = json_object();
    for (const timing_entry_t *each = all->entries; each < all->entries + LIMIT_COUNT; each++)
        if (each->side.call)
            json_object_set_new(limits, keys[each - all->entries],
                                json_pack("{ss sI so}", "name", each->side.name.text, "amount",
                                          (json_int_t)each->side.weight_bytes, "seconds",
                                          describe_samples(each, all->rounds)));
    return limits;
}

static json_t *describe_contest(const shape_comparisons_t *subject, const peer_comparison_t *each,
                                size_t m, size_t threads) {
    const size_t rounds = subject->all.rounds;
    const weight_shape_t shape = subject->shelf.shape;
    char cpu[128];
    opscope_cpu_name(cpu, sizeof cpu);
    json_t *peers = json_array();
    for (const compared_entry_t *peer = each->peers; peer < each->peers + each->peer_count; peer++)
        if (peer->entry->side.call)
            json_array_append_new(peers, describe_side(peer, rounds));
    return json_pack("{so ss sI sI sI sI so so so}", "cpu", json_from_text(cpu), "effort",
                     effort_name(subject->options->effort), "n", (json_int_t)shape.rows, "k",
                     (json_int_t)shape.cols, "m", (json_int_t)m, "threads", (json_int_t)threads,
                     "limits", describe_limits(&subject->all), "ours",
                     describe_side(&each->ours, rounds), "peers", peers);
}

status_t save_comparisons(const shape_comparisons_t *subject, size_t m, size_t threads) {
    path_t folder, file;
    TRY(path_printf(&folder, "%s/results", subject->options->folder));
    TRY(path_printf(&file, "%s/%zux%zu.json", folder.text, subject->shelf.shape.rows,
                    subject->shelf.shape.cols));
    json_auto_t *cells =
        access(file.text, F_OK) == 0 ? json_load_file(file.text, 0, NULL) : json_object();
    if (!json_is_object(cells))
        return FAIL(BAD_INPUT, "%s does not hold the benchmark's results; remove it", file.text);
    for (const peer_comparison_t *each = subject->contests;
         each < subject->contests + subject->count; each++) {
        short_name_t key = {0};
        name_append(&key, "%s; M = %zu; threads = %zu", each->ours.entry->side.name.text, m,
                    threads);
        if (json_object_set_new(cells, key.text, describe_contest(subject, each, m, threads)) != 0)
            return FAIL(SYSTEM_ERROR, "out of memory for the results");
    }
    SCOPED(buffer_free) buffer_t text = {0};
    TRY(json_append(cells, &text));
    TRY(folder_create(folder.text, 0777));
    return file_write(file.text, buffer_text(&text), text.size);
}
