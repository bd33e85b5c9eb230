/* Reads digits with the three-layer network that network.py trains, from a bundle named "model".
 * Run it in the folder that network.py wrote to, and link with -lm; see docs/reference/linking.md.
 */
#include <math.h>
#include <opscope-model.h>
#include <stdio.h>
#include <stdlib.h>

enum { LAYERS = 3, BATCH = 64 };
static const char *const layer_names[LAYERS] = {"first", "second", "last"};

typedef struct {
    const opscope_op *op;
    size_t inputs, outputs;
    float *bias, *y;
} layer;

typedef struct {
    layer layers[LAYERS];
    void *workspace; /* the layers take turns, so one that is enough for each serves all */
    opscope_pool *pool;
} network;

static void require(int is_true, const char *complaint) {
    if (is_true)
        return;
    fprintf(stderr, "%s\n", complaint);
    exit(1);
}

static void check(opscope_status status) {
    require(status == OPSCOPE_OK, opscope_last_error());
}

static void *allocate(size_t count, size_t size) {
    void *memory = calloc(count ? count : 1, size);
    require(memory != NULL, "out of memory");
    return memory;
}

static FILE *open_data(const char *name) {
    FILE *file = fopen(name, "rb");
    require(file != NULL, "the data is not in this folder; run network.py here");
    return file;
}

static void read_floats(FILE *file, float *values, size_t count) {
    require(fread(values, sizeof *values, count, file) == count, "the data is cut short");
}

/* A bundle holds matrices. Biases, like everything else between the products, are the caller's. */
static network network_create(const opscope_instance *cpu) {
    network net = {0};
    size_t workspace_size = 0;
    FILE *biases = open_data("biases.f32");
    for (size_t i = 0; i < LAYERS; i++) {
        const opscope_op *op = opscope_find(cpu, layer_names[i]);
        require(op != NULL, opscope_last_error());
        opscope_info info = {.size = sizeof info};
        check(opscope_describe(op, BATCH, &info));
        require(info.io_type == OPSCOPE_F32, "generate the bundle with --io-type f32");
        require(i == 0 || info.cols == net.layers[i - 1].outputs, "the layers do not fit together");
        net.layers[i] = (layer){op, info.cols, info.rows, allocate(info.rows, sizeof(float)),
                                allocate(BATCH * info.rows, sizeof(float))};
        read_floats(biases, net.layers[i].bias, info.rows);
        if (opscope_workspace_size(op, BATCH) > workspace_size)
            workspace_size = opscope_workspace_size(op, BATCH);
    }
    fclose(biases);
    net.workspace = allocate(workspace_size, 1);
    check(opscope_pool_create(0, &net.pool));
    return net;
}

static void network_destroy(network *net) {
    opscope_pool_destroy(net->pool);
    free(net->workspace);
    for (size_t i = 0; i < LAYERS; i++) {
        free(net->layers[i].bias);
        free(net->layers[i].y);
    }
}

static void relu(float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = values[i] > 0 ? values[i] : 0;
}

/* Returns the scores of m images, where m is at most BATCH. It allocates nothing. */
static const float *network_run(const network *net, const float *x, size_t m) {
    for (size_t i = 0; i < LAYERS; i++) {
        const layer *each = &net->layers[i];
        const opscope_args args = {.size = sizeof args,
                                   .m = m,
                                   .x.pointer = x,
                                   .y.pointer = each->y,
                                   .bias.pointer = each->bias,
                                   .workspace.pointer = net->workspace,
                                   .parallel_for = opscope_pool_run,
                                   .parallel_context = net->pool};
        check(opscope_matmul(each->op, &args));
        if (i + 1 < LAYERS)
            relu(each->y, m * each->outputs);
        x = each->y;
    }
    return x;
}

typedef struct {
    size_t seen, right;
    double loss; /* the sum of the cross-entropies, after a softmax */
} tally;

static void judge(const float *scores, size_t digits, size_t label, tally *total) {
    require(label < digits, "a label is no digit");
    size_t best = 0;
    for (size_t i = 1; i < digits; i++)
        best = scores[i] > scores[best] ? i : best;
    double odds = 0;
    for (size_t i = 0; i < digits; i++)
        odds += expf(scores[i] - scores[best]);
    total->seen++;
    total->right += best == label;
    total->loss += log(odds) + scores[best] - scores[label];
}

static tally read_digits(const network *net) {
    const size_t pixels = net->layers[0].inputs, digits = net->layers[LAYERS - 1].outputs;
    FILE *images = open_data("images.f32"), *labels = open_data("labels.u8");
    float *x = allocate(BATCH * pixels, sizeof *x);
    tally total = {0};
    for (size_t m = BATCH; m == BATCH;) {
        unsigned char wanted[BATCH];
        m = fread(wanted, 1, BATCH, labels);
        read_floats(images, x, m * pixels);
        const float *scores = network_run(net, x, m);
        for (size_t i = 0; i < m; i++)
            judge(scores + i * digits, digits, wanted[i], &total);
    }
    free(x);
    fclose(images);
    fclose(labels);
    return total;
}

int main(int argc, char **argv) {
    opscope_model *model;
    opscope_instance *cpu;
    check(opscope_open(&model_kernels, argc > 1 ? argv[1] : "model.opscope/weights.opw", &model));
    check(opscope_bind(model, NULL, &cpu));
    network net = network_create(cpu);

    const tally total = read_digits(&net);
    printf("%zu of %zu right, loss %.5f\n", total.right, total.seen,
           total.loss / (double)total.seen);

    network_destroy(&net);
    opscope_unbind(cpu);
    opscope_close(model);
    return 0;
}
