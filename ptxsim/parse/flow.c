/* Ranks a kernel's instructions in topological order, ignoring loops' back edges. Text order would
 * not do: compilers move rare cases to the end, and lanes that took one would not be waited for
 * where it rejoins. */
#include "ptxsim/parse/parser.h"

typedef enum { UNSEEN, ON_STACK, LEFT, RANKED } visit_state_t;

/* Each has an element for every instruction. */
typedef struct {
    uint32_t *states, *stack, *edges_tried;
    uint32_t *back_edges; /* a bit for each edge that closes a loop */
    uint32_t *unranked_sources, *by_rank;
} graph_t;

enum { GRAPH_ARRAYS = sizeof(graph_t) / sizeof(uint32_t *) };

/* Edge 0 falls through, and edge 1 is the branch. */
static bool follow_edge(const kernel_t *kernel, uint32_t from, uint32_t edge, uint32_t *to) {
    const instruction_t *insn = &kernel->code[from];
    *to = edge ? insn->target : from + 1;
    if (edge)
        return insn->flow == FLOW_BRANCH;
    return insn->guard || (insn->flow != FLOW_BRANCH && insn->flow != FLOW_EXIT);
}

static void find_back_edges(const kernel_t *kernel, const graph_t *flow) {
    flow->states[0] = ON_STACK;
    for (uint32_t depth = 1, to; depth;) {
        const uint32_t from = flow->stack[depth - 1], edge = flow->edges_tried[from]++;
        if (edge == 2) {
            flow->states[from] = LEFT;
            depth--;
        } else if (!follow_edge(kernel, from, edge, &to)) {
            continue;
        } else if (flow->states[to] == ON_STACK) {
            flow->back_edges[from] |= 1U << edge;
        } else if (flow->unranked_sources[to]++ == 0) {
            flow->states[to] = ON_STACK;
            flow->stack[depth++] = to;
        }
    }
}

/* A topological order which keeps to the text's where it can. Returns how many can be reached. */
static uint32_t sort_instructions(const kernel_t *kernel, const graph_t *flow) {
    uint32_t count = 0;
    for (uint32_t next = 0, to; next < kernel->code_count;) {
        const uint32_t from = next++;
        if (flow->states[from] != LEFT || flow->unranked_sources[from])
            continue;
        flow->states[from] = RANKED;
        flow->by_rank[count] = from;
        kernel->code[from].rank = count++;
        for (uint32_t edge = 0; edge < 2; edge++) {
            if (follow_edge(kernel, from, edge, &to) && !(flow->back_edges[from] >> edge & 1) &&
                --flow->unranked_sources[to] == 0 && to < next)
                next = to;
        }
    }
    return count;
}

/* Inner loops come first. One around a mainloop, such as that over a block's tiles, is not one. */
static void mark_if_main_loop(const kernel_t *kernel, const graph_t *flow, uint32_t first,
                              uint32_t last) {
    bool is_main = false;
    for (uint32_t rank = first; rank <= last; rank++) {
        const instruction_t *insn = &kernel->code[flow->by_rank[rank]];
        if (insn->in_main_loop && !kernel->code[flow->by_rank[first]].in_main_loop)
            return;
        is_main |= insn->multiplies_and_adds;
    }
    for (uint32_t rank = first; rank <= last && is_main; rank++)
        kernel->code[flow->by_rank[rank]].in_main_loop = true;
}

void rank_instructions(parser_t *parser) {
    const kernel_t *kernel = parser->kernel;
    const size_t size = kernel->code_count;
    uint32_t *words = scratch_words(parser, GRAPH_ARRAYS * size);
    const graph_t flow = {
        words,           words + size, words + 2 * size, words + 3 * size, words + 4 * size,
        words + 5 * size};
    find_back_edges(kernel, &flow);
    const uint32_t count = sort_instructions(kernel, &flow);
    for (uint32_t rank = 0, to; rank < count; rank++) {
        const uint32_t from = flow.by_rank[rank];
        for (uint32_t edge = 0; edge < 2; edge++) {
            if (flow.back_edges[from] >> edge & 1 && follow_edge(kernel, from, edge, &to))
                mark_if_main_loop(kernel, &flow, kernel->code[to].rank, rank);
        }
    }
}
