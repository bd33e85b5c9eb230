/* One iteration of the mainloop is the path from each mma to the next, and from the last back to
 * the first. Between two mma, it takes the shortest path that issues cp.async, if that is not much
 * longer, and otherwise the shortest of all. That is the steady state, without edge cases or the
 * epilogue. The rule knows nothing of our kernels, so it counts another library's in the same
 * way. */
#include "bench/audit/sass.h"

#include <stdio.h>
#include <string.h>

#include "base/process.h"

enum { MAX_DETOUR = 150 }; /* for copies; a longer one is an epilogue and a new prologue */

typedef struct {
    bool is_mma, is_copy, falls_through;
    long label, jump; /* that it bears, and that it may go to; or -1 */
} sass_instruction_t;

typedef struct {
    size_t count;
    sass_instruction_t *instructions;
    long label; /* for the next one */
} listing_t;

static void listing_free(listing_t *code) {
    free(code->instructions);
    *code = (listing_t){.label = -1};
}

static long label_in(const char *text) {
    const char *mark = strstr(text, ".L_x_");
    return mark ? strtol(mark + strlen(".L_x_"), NULL, 10) : -1;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* A line is an address in a comment, perhaps a predicate, an opcode and its operands. */
static status_t read_instruction(const char *line, listing_t *code, mainloop_t *loop) {
    char words[2][sizeof loop->mma_opcode];
    if (sscanf(line, " /*%*[0-9a-f]*/ %47s %47s", words[0], words[1]) != 2)
        return OK;
    const bool is_predicated = words[0][0] == '@';
    const char *opcode = words[is_predicated];
    const bool jumps = starts_with(opcode, "BRA") || starts_with(opcode, "CALL");
    const bool is_certain = !is_predicated && !strchr(line, ',');
    TRY(GROW(code->instructions, code->count));
    code->instructions[code->count++] = (sass_instruction_t){
        .is_mma = starts_with(opcode + 1, "MMA.") ||
                  (starts_with(opcode + 1, "GMMA.") && !strstr(line, " RZ, gdesc[URZ]")),
        .is_copy = starts_with(opcode, "LDGSTS"),
        .falls_through =
            !is_certain || !(jumps || starts_with(opcode, "EXIT") || starts_with(opcode, "BPT")),
        .label = code->label,
        .jump = jumps ? label_in(line) : -1};
    code->label = -1;
    if (code->instructions[code->count - 1].is_mma && loop->mma_count++ == 0)
        memcpy(loop->mma_opcode, opcode, sizeof loop->mma_opcode);
    return OK;
}

static size_t list_successors(const listing_t *code, size_t from, size_t out[2]) {
    const sass_instruction_t *instruction = &code->instructions[from];
    size_t count = 0;
    for (size_t i = 0; instruction->jump >= 0 && count == 0 && i < code->count; i++)
        if (code->instructions[i].label == instruction->jump)
            out[count++] = i;
    if (instruction->falls_through && from + 1 < code->count)
        out[count++] = from + 1;
    return count;
}

/* Breadth first, over nodes 2 i + (whether a copy has been passed). Adds 0 if there is no path. */
static status_t add_path_length(const listing_t *code, size_t from, size_t to, size_t *total) {
    AUTO_FREE size_t *distances = NULL;
    AUTO_FREE size_t *queue = NULL;
    TRY(ALLOCATE(distances, 2 * code->count));
    TRY(ALLOCATE(queue, 2 * code->count + 1));
    queue[0] = 2 * from;
    for (size_t head = 0, tail = 1; head < tail; head++) {
        const size_t node = queue[head], distance = head ? distances[node] : 0;
        size_t next[2];
        if (head && code->instructions[node / 2].is_mma)
            continue;
        for (size_t i = list_successors(code, node / 2, next); i-- > 0;) {
            const size_t reached = 2 * next[i] + (node % 2 || code->instructions[next[i]].is_copy);
            if (distances[reached])
                continue;
            distances[reached] = distance + 1;
            queue[tail++] = reached;
        }
    }
    const size_t plain = distances[2 * to], copying = distances[2 * to + 1];
    *total += copying && (!plain || copying <= plain + MAX_DETOUR) ? copying : plain;
    return OK;
}

static status_t count_iteration(const listing_t *code, mainloop_t *loop) {
    size_t previous = 0;
    for (size_t i = 0; i < code->count; i++)
        previous = code->instructions[i].is_mma ? i : previous;
    for (size_t i = 0; i < code->count; i++) {
        if (!code->instructions[i].is_mma)
            continue;
        TRY(add_path_length(code, previous, i, &loop->instructions));
        previous = i;
    }
    return OK;
}

static status_t disassemble(const char *cubin, buffer_t *text) {
    const char *named = getenv("NVDISASM");
    path_t program;
    if (find_program(named && *named ? named : "nvdisasm", &program) != OK)
        return FAIL(UNAVAILABLE, "%s; run scripts/setup.sh --full, or set NVDISASM",
                    failure_message());
    const status_t status =
        process_run((const char *[]){program.text, "--print-code", cubin, NULL}, NULL, text);
    return status == CHECK_FAILED ? BAD_INPUT : status;
}

status_t read_mainloops(const char *cubin, mainloop_t **loops, size_t *count) {
    SCOPED(buffer_free) buffer_t text = {0};
    SCOPED(listing_free) listing_t code = {.label = -1};
    TRY(disassemble(cubin, &text));
    *count = 0;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        if (starts_with(line, ".text.")) {
            if (*count)
                TRY(count_iteration(&code, &(*loops)[*count - 1]));
            listing_free(&code);
            TRY(GROW(*loops, *count));
            sscanf(line, ".text.%255[^:]", (*loops)[(*count)++].kernel);
        } else if (starts_with(line, ".L_x_")) {
            code.label = label_in(line);
        } else if (*count) {
            TRY(read_instruction(line, &code, &(*loops)[*count - 1]));
        }
    }
    return *count ? count_iteration(&code, &(*loops)[*count - 1]) : OK;
}
