/* Turns a node into calls of opscope_matmul_share, with as few barriers as will do. */
#include "integrations/ggml/product.h"

#include "integrations/ggml/threads.h"

enum {
    /* Up to this many tokens, packing X on every thread costs less than waiting for one another. */
    MAX_UNSHARED_TOKENS = 4,
    /* But threads that each have this many weights drift apart by more than a barrier costs. */
    MIN_BALANCED_WEIGHTS = 1 << 21,
    /* Bounds each thread's workspace, and is enough for a kernel to reach its full speed. */
    MAX_GROUP_TOKENS = 256,
    /* Reading a matrix from memory takes about as long as multiplying it by this many tokens. */
    MATRIX_COST = 4,
    MAX_ITEMS_PER_THREAD = 16
};

static size_t common_divisor(size_t a, size_t b) {
    while (b) {
        const size_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static size_t count_rows(const struct ggml_tensor *tensor) {
    return (size_t)(tensor->ne[1] * tensor->ne[2] * tensor->ne[3]);
}

static size_t count_matrices(const struct ggml_tensor *node) {
    return (size_t)(node->src[0]->ne[2] * node->src[0]->ne[3]);
}

/* The longest stride, in bytes, at a multiple of which every row lies. */
static size_t row_stride(const struct ggml_tensor *tensor) {
    size_t stride = 0;
    for (int axis = 1; axis < GGML_MAX_DIMS; axis++)
        if (tensor->ne[axis] > 1)
            stride = common_divisor(tensor->nb[axis], stride);
    return stride ? stride : (size_t)tensor->ne[0] * sizeof(float);
}

static bool has_even_rows(const struct ggml_tensor *tensor) {
    size_t expected = row_stride(tensor);
    for (int axis = 1; axis < GGML_MAX_DIMS; expected *= (size_t)tensor->ne[axis++])
        if (tensor->ne[axis] > 1 && tensor->nb[axis] != expected)
            return false;
    return true;
}

static bool has_float_rows(const struct ggml_tensor *tensor) {
    const size_t stride = row_stride(tensor);
    return tensor->type == GGML_TYPE_F32 && tensor->nb[0] == sizeof(float) &&
           (stride | tensor->view_offs) % sizeof(float) == 0 &&
           stride >= (size_t)tensor->ne[0] * sizeof(float);
}

bool product_describe(const struct ggml_tensor *node, const kernels_t *kernels, const void *weights,
                      product_t *product) {
    const struct ggml_tensor *x = node->src[1];
    if (!has_float_rows(x) || !has_float_rows(node) || !has_even_rows(node))
        return false;
    const bool is_indexed =
        node->op == GGML_OP_MUL_MAT_ID || count_matrices(node) > 1 || !has_even_rows(x);
    if (is_indexed &&
        (count_rows(node) > INT32_MAX || host.ggml_nbytes(x) / row_stride(x) > INT32_MAX))
        return false;
    const operation_t *operation = is_indexed ? &kernels->indexed : &kernels->strided;
    *product = (product_t){node, operation->op, weights, is_indexed};
    return is_precise_enough(operation, node);
}

static opscope_args arguments_for(const product_t *product, void *workspace) {
    const struct ggml_tensor *node = product->node;
    return (opscope_args){.size = sizeof(opscope_args),
                          .weights = product->weights,
                          .x.pointer = node->src[1]->data,
                          .y.pointer = node->data,
                          .workspace.pointer = workspace,
                          .x_stride = row_stride(node->src[1]) / sizeof(float),
                          .y_stride = row_stride(node) / sizeof(float)};
}

static void multiply(const product_t *product, const opscope_args *args,
                     const opscope_share *share) {
    if (opscope_matmul_share(product->op, args, share) != OPSCOPE_OK)
        HOST_ABORT("%s: %s", product->node->src[0]->name, opscope_last_error());
}

static void wait_for_threads(void *threadpool) {
    host.ggml_barrier(threadpool);
}

static size_t strided_work_size(const product_t *product, size_t threads) {
    const size_t m = count_rows(product->node);
    return size_of_slices(opscope_workspace_size(product->op, m),
                          m <= MAX_UNSHARED_TOKENS ? threads : 1);
}

static void compute_strided(const product_t *product, const struct ggml_compute_params *params) {
    const struct ggml_tensor *weights = product->node->src[0];
    const size_t m = count_rows(product->node), threads = (size_t)params->nth;
    const bool shares_work =
        threads > 1 && (m > MAX_UNSHARED_TOKENS || (size_t)(weights->ne[0] * weights->ne[1]) >=
                                                       threads * MIN_BALANCED_WEIGHTS);
    opscope_args args = arguments_for(
        product, slice_of(params, shares_work ? 0 : opscope_workspace_size(product->op, m)));
    args.m = m;
    multiply(product, &args,
             &(opscope_share){.size = sizeof(opscope_share),
                              .index = (size_t)params->ith,
                              .count = threads,
                              .barrier = shares_work ? wait_for_threads : NULL,
                              .barrier_context = params->threadpool});
}

/* Rows that one call multiplies by one matrix. */
typedef struct {
    uint32_t matrix, first, count;
} group_t;

/* Every thread makes the same lists for itself, which is quicker than waiting for one to. */
typedef struct {
    uint32_t *ends; /* where each matrix's rows end in the next two */
    uint32_t *x_rows, *y_rows;
    group_t *groups;
    size_t group_count;
    void *workspace;
} lists_t;

static size_t max_groups(const struct ggml_tensor *node) {
    return count_matrices(node) + count_rows(node) / MAX_GROUP_TOKENS;
}

static size_t lists_size(const product_t *product) {
    const size_t rows = count_rows(product->node);
    return (count_matrices(product->node) + 2 * rows) * sizeof(uint32_t) +
           max_groups(product->node) * sizeof(group_t) +
           opscope_workspace_size(product->op, MIN(rows, MAX_GROUP_TOKENS));
}

static lists_t place_lists(const struct ggml_tensor *node, void *slice) {
    lists_t lists = {.ends = slice};
    lists.x_rows = lists.ends + count_matrices(node);
    lists.y_rows = lists.x_rows + count_rows(node);
    lists.groups = (group_t *)(lists.y_rows + count_rows(node));
    lists.workspace = lists.groups + max_groups(node);
    return lists;
}

/* Where a row of Y comes from. An expert id of -1 gives a matrix beyond the last. */
typedef struct {
    size_t matrix, x_offset;
} source_t;

static source_t source_of(const struct ggml_tensor *node, size_t y_row) {
    const struct ggml_tensor *weights = node->src[0], *x = node->src[1], *ids = node->src[2];
    const size_t i1 = y_row % (size_t)node->ne[1], plane = y_row / (size_t)node->ne[1];
    if (node->op == GGML_OP_MUL_MAT_ID)
        return (source_t){
            *(const uint32_t *)((const char *)ids->data + i1 * ids->nb[0] + plane * ids->nb[1]),
            i1 % (size_t)x->ne[1] * x->nb[1] + plane * x->nb[2]};
    const size_t i2 = plane % (size_t)node->ne[2], i3 = plane / (size_t)node->ne[2];
    const size_t w2 = i2 / (size_t)(node->ne[2] / weights->ne[2]);
    const size_t w3 = i3 / (size_t)(node->ne[3] / weights->ne[3]);
    return (source_t){w3 * (size_t)weights->ne[2] + w2,
                      i1 * x->nb[1] + i2 * x->nb[2] + i3 * x->nb[3]};
}

/* Counts each matrix's rows, and divides them into groups. `ends` is left at their beginnings. */
static void make_groups(const struct ggml_tensor *node, lists_t *lists) {
    const size_t matrices = count_matrices(node), rows = count_rows(node);
    memset(lists->ends, 0, matrices * sizeof *lists->ends);
    for (size_t row = 0; row < rows; row++) {
        const size_t matrix = source_of(node, row).matrix;
        if (matrix < matrices)
            lists->ends[matrix]++;
    }
    for (uint32_t matrix = 0, first = 0; matrix < matrices; matrix++) {
        uint32_t left = lists->ends[matrix];
        lists->ends[matrix] = first;
        while (left) {
            const uint32_t count = (uint32_t)divide_up(left, divide_up(left, MAX_GROUP_TOKENS));
            lists->groups[lists->group_count++] = (group_t){matrix, first, count};
            first += count;
            left -= count;
        }
    }
}

/* The threads share out the rows that have no matrix, which are zeros. */
static void list_rows(const struct ggml_tensor *node, lists_t *lists,
                      const struct ggml_compute_params *params) {
    const size_t matrices = count_matrices(node), rows = count_rows(node);
    const size_t x_stride = row_stride(node->src[1]);
    for (size_t row = 0; row < rows; row++) {
        const source_t source = source_of(node, row);
        if (source.matrix < matrices) {
            const uint32_t place = lists->ends[source.matrix]++;
            lists->x_rows[place] = (uint32_t)(source.x_offset / x_stride);
            lists->y_rows[place] = (uint32_t)row;
        } else if (row % (size_t)params->nth == (size_t)params->ith) {
            memset((char *)node->data + row * row_stride(node), 0,
                   (size_t)node->ne[0] * sizeof(float));
        }
    }
}

static void multiply_group(const product_t *product, const lists_t *lists, const group_t *group,
                           size_t share, size_t shares) {
    opscope_args args = arguments_for(product, lists->workspace);
    args.m = group->count;
    args.matrix = group->matrix;
    args.x_rows = lists->x_rows + group->first;
    args.y_rows = lists->y_rows + group->first;
    multiply(product, &args,
             &(opscope_share){.size = sizeof(opscope_share), .index = share, .count = shares});
}

/* Groups of about one cost are cut into the fewest shares that give each thread as many. */
static void deal_groups(const product_t *product, const lists_t *lists,
                        const struct ggml_compute_params *params) {
    const size_t divisor = common_divisor(lists->group_count, (size_t)params->nth);
    const size_t shares = (size_t)params->nth / divisor, per_thread = lists->group_count / divisor;
    for (size_t i = 0; i < per_thread; i++) {
        const size_t item = (size_t)params->ith * per_thread + i;
        multiply_group(product, lists, &lists->groups[item / shares], item % shares, shares);
    }
}

/* Otherwise threads claim shares as they go. Each share packs its group's X again, so a group is
 * cut only if it is a large part of the work that is left. */
static void claim_groups(const product_t *product, const lists_t *lists,
                         const struct ggml_compute_params *params) {
    const size_t threads = (size_t)params->nth;
    begin_claims(params);
    size_t cost_left = count_rows(product->node) + lists->group_count * MATRIX_COST;
    const size_t min_cost = divide_up(cost_left, threads * MAX_ITEMS_PER_THREAD);
    size_t item = (size_t)params->ith, first_item = 0;
    for (const group_t *group = lists->groups; group < lists->groups + lists->group_count;
         group++) {
        const size_t cost = group->count + MATRIX_COST;
        const size_t shares = divide_up(cost, MAX(cost_left / (2 * threads), min_cost));
        for (; item < first_item + shares; item = claim_item(params))
            multiply_group(product, lists, group, item - first_item, shares);
        first_item += shares;
        cost_left -= cost;
    }
}

static void compute_indexed(const product_t *product, const struct ggml_compute_params *params) {
    lists_t lists = place_lists(product->node, slice_of(params, lists_size(product)));
    make_groups(product->node, &lists);
    list_rows(product->node, &lists, params);
    if (params->nth == 1 || count_rows(product->node) <= lists.group_count || !lists.group_count)
        deal_groups(product, &lists, params);
    else
        claim_groups(product, &lists, params);
}

size_t product_work_size(const product_t *product, size_t threads) {
    return product->is_indexed ? size_of_slices(lists_size(product), threads)
                               : strided_work_size(product, threads);
}

void product_compute(const product_t *product, const struct ggml_compute_params *params) {
    if (product->is_indexed)
        compute_indexed(product, params);
    else
        compute_strided(product, params);
}
