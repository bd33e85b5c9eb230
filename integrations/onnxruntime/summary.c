/* Counts a model's weights by what became of them, and puts that in words. */
#include "integrations/onnxruntime/summary.h"

#include <string.h>

void summary_count_taken(summary_t *summary, const operation_t *operation) {
    summary->counts[TAKEN]++;
    summary->tuned += operation->is_tuned;
    for (size_t i = 0; i < MAX_ARCHS; i++) {
        if (!summary->archs[i])
            summary->archs[i] = operation->arch;
        if (strcmp(summary->archs[i], operation->arch) == 0)
            return;
    }
}

static void write_declined(const summary_t *summary, buffer_t *line) {
    static const char *const reasons[VERDICT_COUNT] = {
        [DECLINED_BY_OPTION] = "excluded",
        [DECLINED_OPERATOR] = "in other operators",
        [DECLINED_SUBGRAPH] = "in subgraphs",
        [DECLINED_VARIABLE] = "not constant",
        [DECLINED_FORM] = "of a type, shape or layout that is not supported",
        [DECLINED_SIZE] = "too small to gain",
        [DECLINED_KERNEL] = "with no kernel",
        [DECLINED_BUDGET] = "over the budget",
        [DECLINED_VALUES] = "whose values cannot be packed",
        [DECLINED_FAILURE] = "after an error"};
    const char *separator = "; left to ONNX Runtime: ";
    for (int verdict = TAKEN + 1; verdict < VERDICT_COUNT; verdict++) {
        if (!summary->counts[verdict])
            continue;
        buffer_printf(line, "%s%zu %s", separator, summary->counts[verdict], reasons[verdict]);
        separator = ", ";
    }
}

void summary_write(const summary_t *summary, size_t packed_bytes, buffer_t *line) {
    size_t offered = 0;
    for (int verdict = 0; verdict < VERDICT_COUNT; verdict++)
        offered += summary->counts[verdict];
    if (!offered)
        return;
    buffer_printf(line, "took %zu of %zu weights", summary->counts[TAKEN], offered);
    if (summary->counts[TAKEN]) {
        buffer_printf(line, " (%.0f MiB) with ", (double)packed_bytes / (1 << 20));
        for (size_t i = 0; i < MAX_ARCHS && summary->archs[i]; i++)
            buffer_printf(line, "%s, ", summary->archs[i]);
        buffer_printf(line, "%zu with tuned kernels", summary->tuned);
    }
    write_declined(summary, line);
}
