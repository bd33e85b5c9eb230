/* Counts a model's weights by what became of them, and says so. */
#include "integrations/ggml/summary.h"

#include <stdarg.h>

static _Thread_local struct {
    size_t counts[VERDICT_COUNT];
    size_t taken_bytes;
    bool lacks_type[GGML_TYPE_COUNT];
    char first_name[GGML_MAX_NAME];
} offers;

static size_t offer_count(void) {
    size_t count = 0;
    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++)
        count += offers.counts[verdict];
    return count;
}

void summary_reset(void) {
    memset(&offers, 0, sizeof offers);
}

/* llama.cpp may go through a model several times before it loads it. */
size_t summary_offer(const struct ggml_tensor *tensor) {
    if (strcmp(tensor->name, offers.first_name) == 0)
        summary_reset();
    if (!offer_count())
        memcpy(offers.first_name, tensor->name, sizeof offers.first_name);
    return offers.taken_bytes;
}

void summary_count(const struct ggml_tensor *tensor, verdict_t verdict) {
    offers.counts[verdict]++;
    if (verdict == TAKEN)
        offers.taken_bytes += host.ggml_nbytes(tensor);
    if (verdict == DECLINED_TYPE && tensor->type < GGML_TYPE_COUNT)
        offers.lacks_type[tensor->type] = true;
}

typedef struct {
    char text[1024];
} line_t;

__attribute__((format(printf, 2, 3))) static void append(line_t *line, const char *format, ...) {
    const size_t length = strlen(line->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line->text + length, sizeof line->text - length, format, arguments);
    va_end(arguments);
}

static void append_lacking_types(line_t *line) {
    const char *separator = " (";
    for (int type = 0; type < GGML_TYPE_COUNT; type++)
        if (offers.lacks_type[type]) {
            append(line, "%s%s", separator, host.ggml_type_name((enum ggml_type)type));
            separator = ", ";
        }
    append(line, ")");
}

static void append_declined(line_t *line) {
    static const char *const reasons[VERDICT_COUNT] = {
        [DECLINED_TYPE] = "of a type that has no kernel",
        [DECLINED_SHAPE] = "too small to gain",
        [DECLINED_USE] = "whose input the kernels cannot take",
        [DECLINED_MEMORY] = "for lack of memory",
        [DECLINED_VALUES] = "whose values cannot be packed"};
    const char *separator = "; left to ggml: ";
    for (int verdict = TAKEN + 1; verdict < VERDICT_COUNT; verdict++) {
        if (!offers.counts[verdict])
            continue;
        append(line, "%s%zu %s", separator, offers.counts[verdict], reasons[verdict]);
        if (verdict == DECLINED_TYPE)
            append_lacking_types(line);
        separator = ", ";
    }
}

void summary_print(const weight_t *weights) {
    size_t taken = 0, tuned = 0, bytes = 0;
    line_t archs = {""}, line = {""};
    for (const weight_t *weight = weights; weight; weight = weight->next) {
        if (!weight->kernels)
            continue;
        if (!weight->is_packed && !weight->awaits_packing) {
            offers.counts[DECLINED_VALUES]++;
            continue;
        }
        const kernels_t *kernels = weight->kernels;
        const operation_t *operation =
            kernels->matrix.count > 1 ? &kernels->indexed : &kernels->strided;
        taken++;
        tuned += operation->is_tuned;
        bytes += weight->plain_size;
        char entry[64];
        snprintf(entry, sizeof entry, "%s, ", operation->arch);
        if (!strstr(archs.text, entry))
            append(&archs, "%s", entry);
    }
    offers.counts[TAKEN] = taken;
    append(&line, "took %zu of %zu weights", taken, offer_count());
    if (taken)
        append(&line, " (%.0f MiB) with %s%zu with tuned kernels", (double)bytes / (1 << 20),
               archs.text, tuned);
    append_declined(&line);
    say("%s", line.text);
    summary_reset();
}

void summary_print_if_none_taken(void) {
    if (!offers.counts[TAKEN] && offer_count())
        summary_print(NULL);
}
