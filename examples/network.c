/* Reads digits with the three-layer network that network.py trains, from a bundle named "model".
 * Run it in the folder that network.py wrote to, and link with -lm; see docs/guides/linking.md.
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
} layer_t;

typedef struct {
    layer_t layers[LAYERS];
    void *workspace; /* shared by the layers, which run one at a time */
    opscope_pool *pool;
} network_t;

static void require(int condition, const char *message) {
    if (condition)
        return;
    fprintf(stderr, "%s\n", message);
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
static network_t network_create(const opscope_instance *cpu) {
    network_t network = {0};
    size_t workspace_size = 0;
    FILE *biases = open_data("biases.f32");
    for (size_t i = 0; i < LAYERS; i++) {
        const opscope_op *op = opscope_find(cpu, layer_names[i]);
        require(op != NULL, opscope_last_error());
        opscope_info info = {.size = sizeof info};
        check(opscope_describe(op, BATCH, &info));
        require(info.io_type == OPSCOPE_F32, "generate the bundle with --io-type f32");
        require(i == 0 || info.cols == network.layers[i - 1].outputs,
                "the layers do not fit together");
        network.layers[i] = (layer_t){op, info.cols, info.rows, allocate(info.rows, sizeof(float)),
                                      allocate(BATCH * info.rows, sizeof(float))};
        read_floats(biases, network.layers[i].bias, info.rows);
        if (opscope_workspace_size(op, BATCH) > workspace_size)
            workspace_size = opscope_workspace_size(op, BATCH);
    }
    fclose(biases);
    network.workspace = allocate(workspace_size, 1);
    check(opscope_pool_create(0, &network.pool));
    return network;
}

static void network_destroy(network_t *network) {
    opscope_pool_destroy(network->pool);
    free(network->workspace);
    for (size_t i = 0; i < LAYERS; i++) {
        free(network->layers[i].bias);
        free(network->layers[i].y);
    }
}

static void relu(float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = values[i] > 0 ? values[i] : 0;
}

/* Returns the logits of m images, where m is at most BATCH. It allocates nothing. */
static const float *network_run(const network_t *network, const float *x, size_t m) {
    for (size_t i = 0; i < LAYERS; i++) {
        const layer_t *layer = &network->layers[i];
        const opscope_args args = {.size = sizeof args,
                                   .m = m,
                                   .x.pointer = x,
                                   .y.pointer = layer->y,
                                   .bias.pointer = layer->bias,
                                   .workspace.pointer = network->workspace,
                                   .parallel_for = opscope_pool_run,
                                   .parallel_context = network->pool};
        check(opscope_matmul(layer->op, &args));
        if (i + 1 < LAYERS)
            relu(layer->y, m * layer->outputs);
        x = layer->y;
    }
    return x;
}

typedef struct {
    size_t count, correct;
    double loss; /* the sum of the cross-entropies, after a softmax */
} score_t;

static void score_image(const float *logits, size_t digits, size_t label, score_t *total) {
    require(label < digits, "a label is not a digit");
    size_t best = 0;
    for (size_t i = 1; i < digits; i++)
        best = logits[i] > logits[best] ? i : best;
    double sum_exp = 0;
    for (size_t i = 0; i < digits; i++)
        sum_exp += expf(logits[i] - logits[best]);
    total->count++;
    total->correct += best == label;
    total->loss += log(sum_exp) + logits[best] - logits[label];
}

static score_t read_digits(const network_t *network) {
    const size_t pixels = network->layers[0].inputs, digits = network->layers[LAYERS - 1].outputs;
    FILE *images = open_data("images.f32"), *labels = open_data("labels.u8");
    float *x = allocate(BATCH * pixels, sizeof *x);
    score_t total = {0};
    for (size_t m = BATCH; m == BATCH;) {
        unsigned char batch_labels[BATCH];
        m = fread(batch_labels, 1, BATCH, labels);
        read_floats(images, x, m * pixels);
        const float *logits = network_run(network, x, m);
        for (size_t i = 0; i < m; i++)
            score_image(logits + i * digits, digits, batch_labels[i], &total);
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
    network_t network = network_create(cpu);

    const score_t total = read_digits(&network);
    printf("%zu of %zu right, loss %.5f\n", total.correct, total.count,
           total.loss / (double)total.count);

    network_destroy(&network);
    opscope_unbind(cpu);
    opscope_close(model);
    return 0;
}
