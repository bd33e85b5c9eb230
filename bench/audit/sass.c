/* A turn of the main loop is the walk from each matrix instruction to the next, and from the last
 * back to the first. Each leg is the shortest that starts copies, if there is one nearby, and
 * otherwise the shortest of all: so it is the steady state, without edge cases or the epilogue. The
 * rule knows nothing of our kernels, and counts a peer's alike. */
#include "bench/audit/sass.h"

#include <stdio.h>
#include <string.h>

#include "base/process.h"

enum { LONGEST_DETOUR = 150 }; /* for copies; a longer one is an epilogue and a new prologue */

typedef struct {
    bool is_matrix, is_copy, falls_through;
    long label, jump; /* that it bears, and that it may go to; or -1 */
} machine_instruction_t;

typedef struct {
    size_t count;
    machine_instruction_t *all;
    long label; /* for the next one */
} listing_t;

static void listing_free(listing_t *code) {
    free(code->all);
    *code = (listing_t){.label = -1};
}

static long label_in(const char *text) {
    const char *mark = strstr(text, ".L_x_");
    return mark ? strtol(mark + strlen(".L_x_"), NULL, 10) : -1;
}

static bool begins(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* A line is an address in a comment, perhaps a predicate, an opcode and its operands. */
static status_t read_instruction(const char *line, listing_t *code, main_loop_t *loop) {
    char words[2][sizeof loop->matrix_opcode];
    if (sscanf(line, " /*%*[0-9a-f]*/ %47s %47s", words[0], words[1]) != 2)
        return OK;
    const bool is_predicated = words[0][0] == '@';
    const char *opcode = words[is_predicated];
    const bool jumps = begins(opcode, "BRA") || begins(opcode, "CALL");
    const bool is_certain = !is_predicated && !strchr(line, ',');
    TRY(GROW(code->all, code->count));
    code->all[code->count++] = (machine_instruction_t){
        .is_matrix = begins(opcode + 1, "MMA."),
        .is_copy = begins(opcode, "LDGSTS"),
        .falls_through = !is_certain || !(jumps || begins(opcode, "EXIT") || begins(opcode, "BPT")),
        .label = code->label,
        .jump = jumps ? label_in(line) : -1};
    code->label = -1;
    if (code->all[code->count - 1].is_matrix && loop->matrix_count++ == 0)
        memcpy(loop->matrix_opcode, opcode, sizeof loop->matrix_opcode);
    return OK;
}

static size_t list_successors(const listing_t *code, size_t from, size_t out[2]) {
    const machine_instruction_t *each = &code->all[from];
    size_t count = 0;
    for (size_t i = 0; each->jump >= 0 && count == 0 && i < code->count; i++)
        if (code->all[i].label == each->jump)
            out[count++] = i;
    if (each->falls_through && from + 1 < code->count)
        out[count++] = from + 1;
    return count;
}

/* Breadth first, over states 2 i + (whether a copy has been passed). Adds 0 if there is no way. */
static status_t add_leg(const listing_t *code, size_t from, size_t to, size_t *total) {
    AUTO_FREE size_t *distances = NULL;
    AUTO_FREE size_t *queue = NULL;
    TRY(ALLOCATE(distances, 2 * code->count));
    TRY(ALLOCATE(queue, 2 * code->count + 1));
    queue[0] = 2 * from;
    for (size_t head = 0, tail = 1; head < tail; head++) {
        const size_t state = queue[head], distance = head ? distances[state] : 0;
        size_t next[2];
        if (head && code->all[state / 2].is_matrix)
            continue;
        for (size_t i = list_successors(code, state / 2, next); i-- > 0;) {
            const size_t reached = 2 * next[i] + (state % 2 || code->all[next[i]].is_copy);
            if (distances[reached])
                continue;
            distances[reached] = distance + 1;
            queue[tail++] = reached;
        }
    }
    const size_t plain = distances[2 * to], copying = distances[2 * to + 1];
    *total += copying && (!plain || copying <= plain + LONGEST_DETOUR) ? copying : plain;
    return OK;
}

static status_t count_turn(const listing_t *code, main_loop_t *loop) {
    size_t previous = 0;
    for (size_t i = 0; i < code->count; i++)
        previous = code->all[i].is_matrix ? i : previous;
    for (size_t i = 0; i < code->count; i++) {
        if (!code->all[i].is_matrix)
            continue;
        TRY(add_leg(code, previous, i, &loop->instructions));
        previous = i;
    }
    return OK;
}

static status_t disassemble(const char *cubin, buffer_t *text) {
    const char *named = getenv("NVDISASM");
    path_t program;
    if (find_program(named && *named ? named : "nvdisasm", &program) != OK)
        return FAIL(UNAVAILABLE, "%s; run scripts/setup.sh --test, or set NVDISASM",
                    failure_message());
    const status_t outcome =
        process_run((const char *[]){program.text, "--print-code", cubin, NULL}, NULL, text);
    return outcome == CHECK_FAILED ? BAD_INPUT : outcome;
}

status_t read_main_loops(const char *cubin, main_loop_t **loops, size_t *count) {
    SCOPED(buffer_free) buffer_t text = {0};
    SCOPED(listing_free) listing_t code = {.label = -1};
    TRY(disassemble(cubin, &text));
    *count = 0;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        if (begins(line, ".text.")) {
            if (*count)
                TRY(count_turn(&code, &(*loops)[*count - 1]));
            listing_free(&code);
            TRY(GROW(*loops, *count));
            sscanf(line, ".text.%255[^:]", (*loops)[(*count)++].kernel);
        } else if (begins(line, ".L_x_")) {
            code.label = label_in(line);
        } else if (*count) {
            TRY(read_instruction(line, &code, &(*loops)[*count - 1]));
        }
    }
    return *count ? count_turn(&code, &(*loops)[*count - 1]) : OK;
}
