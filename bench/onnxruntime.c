/* ONNX Runtime's MatMulNBits at accuracy level 4, which rounds X to int8. The weights are constant
 * initializers, so it packs them once, and X and Y are bound, so it copies neither. With cold
 * weights a model has a node for each copy, and one run computes them all. */
#include <onnxruntime_c_api.h>
#include <string.h>

#include "bench/peer_weights.h"
#include "runtime/cpu.h"

/* Below this, a cold model would have tens of thousands of nodes. */
enum { MIN_WEIGHT_COUNT = 256 * 256 };

static const OrtApi *api;
static const OrtModelEditorApi *editor;
static OrtEnv *environment;
static OrtMemoryInfo *host_memory;

typedef struct {
    const matrix_t *weights;
    size_t bits, group, groups; /* `groups` is for each output channel */
    size_t code_bytes;
    weight_copies_t copies; /* each has the codes, then the scales */
    size_t threads;         /* of the session */
    OrtSession *session;
    OrtIoBinding *binding;
} onnx_peer_t;

static status_t from_onnx(OrtStatus *outcome) {
    if (!outcome)
        return OK;
    set_failure_message("ONNX Runtime: %s", api->GetErrorMessage(outcome));
    api->ReleaseStatus(outcome);
    return SYSTEM_ERROR;
}

#define TRY_ONNX(call) TRY(from_onnx(call))

static status_t start(void) {
    if (environment)
        return OK;
    setenv("ORT_DISABLE_TELEMETRY", "1", true); /* its official builds report to their maker */
    api = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    editor = api ? api->GetModelEditorApi() : NULL;
    if (!editor)
        return FAIL(BAD_INPUT, "this ONNX Runtime is a minimal build, or older than its headers; "
                               "check ONNXRUNTIME_DIR");
    TRY_ONNX(api->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &host_memory));
    return from_onnx(api->CreateEnv(ORT_LOGGING_LEVEL_ERROR, "opscope-bench", &environment));
}

static short_name_t numbered(const char *stem, size_t number) {
    short_name_t name = {0};
    name_append(&name, "%s%zu", stem, number);
    return name;
}

/* An M x `cols` matrix, with M left open. */
static status_t describe_matrix(const char *name, size_t cols, OrtValueInfo **out) {
    OrtTensorTypeAndShapeInfo *tensor;
    OrtTypeInfo *type;
    TRY_ONNX(api->CreateTensorTypeAndShapeInfo(&tensor));
    TRY_ONNX(api->SetTensorElementType(tensor, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT));
    TRY_ONNX(api->SetDimensions(tensor, (int64_t[]){-1, (int64_t)cols}, 2));
    TRY_ONNX(editor->CreateTensorTypeInfo(tensor, &type));
    api->ReleaseTensorTypeAndShapeInfo(tensor);
    const status_t outcome = from_onnx(editor->CreateValueInfo(name, type, out));
    api->ReleaseTypeInfo(type);
    return outcome;
}

static status_t wrap_matrix(const void *values, size_t rows, size_t cols, OrtValue **out) {
    return from_onnx(api->CreateTensorWithDataAsOrtValue(
        host_memory, (void *)values, rows * cols * sizeof(float),
        (int64_t[]){(int64_t)rows, (int64_t)cols}, 2, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, out));
}

static status_t add_weights(const onnx_peer_t *peer, size_t copy, OrtGraph *graph) {
    const uint8_t *bytes = peer->copies.bytes + copy * peer->copies.stride;
    const size_t rows = peer->weights->rows;
    const int64_t shape[] = {(int64_t)rows, (int64_t)peer->groups,
                             (int64_t)(peer->group * peer->bits / 8)};
    OrtValue *codes, *scales;
    TRY_ONNX(api->CreateTensorWithDataAsOrtValue(host_memory, (void *)bytes, peer->code_bytes,
                                                 shape, COUNT_OF(shape),
                                                 ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT8, &codes));
    TRY_ONNX(editor->AddInitializerToGraph(graph, numbered("codes", copy).text, codes, true));
    TRY(wrap_matrix(bytes + peer->code_bytes, rows, peer->groups, &scales));
    return from_onnx(
        editor->AddInitializerToGraph(graph, numbered("scales", copy).text, scales, true));
}

static status_t add_product(const onnx_peer_t *peer, size_t copy, OrtGraph *graph) {
    const struct {
        const char *name;
        size_t value;
    } settings[] = {{"N", peer->weights->rows},
                    {"K", peer->weights->cols},
                    {"bits", peer->bits},
                    {"block_size", peer->group},
                    {"accuracy_level", 4}};
    OrtOpAttr *attributes[COUNT_OF(settings)];
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        TRY_ONNX(api->CreateOpAttr(settings[i].name, &(int64_t){(int64_t)settings[i].value}, 1,
                                   ORT_OP_ATTR_INT, &attributes[i]));
    const short_name_t codes = numbered("codes", copy), scales = numbered("scales", copy),
                       y = numbered("y", copy);
    OrtNode *node;
    TRY_ONNX(editor->CreateNode(
        "MatMulNBits", "com.microsoft", y.text, (const char *[]){"x", codes.text, scales.text}, 3,
        (const char *[]){y.text}, 1, attributes, COUNT_OF(attributes), &node));
    return from_onnx(editor->AddNodeToGraph(graph, node));
}

static status_t fill_model(const onnx_peer_t *peer, size_t products, OrtModel *model) {
    OrtGraph *graph;
    OrtValueInfo *input;
    AUTO_FREE OrtValueInfo **outputs = NULL;
    TRY(ALLOCATE(outputs, products));
    TRY_ONNX(editor->CreateGraph(&graph));
    TRY(describe_matrix("x", peer->weights->cols, &input));
    TRY_ONNX(editor->SetGraphInputs(graph, &input, 1));
    for (size_t copy = 0; copy < products; copy++) {
        TRY(add_weights(peer, copy, graph));
        TRY(add_product(peer, copy, graph));
        TRY(describe_matrix(numbered("y", copy).text, peer->weights->rows, &outputs[copy]));
    }
    TRY_ONNX(editor->SetGraphOutputs(graph, outputs, products));
    return from_onnx(editor->AddGraphToModel(model, graph));
}

static void end_session(onnx_peer_t *peer) {
    api->ReleaseIoBinding(peer->binding);
    api->ReleaseSession(peer->session);
    peer->binding = NULL;
    peer->session = NULL;
}

static status_t begin_session(onnx_peer_t *peer, size_t products) {
    OrtModel *model;
    OrtSessionOptions *options;
    TRY_ONNX(editor->CreateModel((const char *[]){"", "com.microsoft"}, (int[]){21, 1}, 2, &model));
    TRY(fill_model(peer, products, model));
    TRY_ONNX(api->CreateSessionOptions(&options));
    TRY_ONNX(api->SetIntraOpNumThreads(options, (int)peer->threads));
    const status_t outcome =
        from_onnx(editor->CreateSessionFromModel(environment, model, options, &peer->session));
    api->ReleaseSessionOptions(options);
    api->ReleaseModel(model);
    TRY(outcome);
    return from_onnx(api->CreateIoBinding(peer->session, &peer->binding));
}

static status_t prepare(implementation_t *implementation, const matmul_args_t *args) {
    onnx_peer_t *peer = implementation->state;
    const size_t products = args->is_cold ? peer->copies.count : 1;
    if (products != implementation->products || args->threads != peer->threads) {
        end_session(peer);
        implementation->products = products;
        peer->threads = args->threads;
        TRY(begin_session(peer, products));
    }
    OrtValue *x, *y;
    TRY(wrap_matrix(args->x, args->m, peer->weights->cols, &x));
    TRY(wrap_matrix(args->y, args->m, peer->weights->rows, &y));
    TRY_ONNX(api->BindInput(peer->binding, "x", x));
    for (size_t copy = 0; copy < products; copy++)
        TRY_ONNX(api->BindOutput(peer->binding, numbered("y", copy).text, y));
    api->ReleaseValue(x);
    api->ReleaseValue(y);
    return OK;
}

/* A run that fails leaves Y unwritten, which its error then shows. */
static void call_onnx(implementation_t *implementation) {
    const onnx_peer_t *peer = implementation->state;
    api->ReleaseStatus(api->RunWithBinding(peer->session, NULL, peer->binding));
}

static void close_onnx(implementation_t *implementation) {
    AUTO_FREE onnx_peer_t *peer = implementation->state;
    end_session(peer);
    weight_copies_free(&peer->copies);
}

/* Codes count up from -2^(bits - 1), low bits first. The largest weight takes that lowest code,
 * except at 2 bits, which hold ternary weights. */
static float quantize_group(const float *values, size_t count, size_t bits, uint8_t *codes) {
    const float offset = (float)(1 << (bits - 1));
    float min, max;
    value_range(values, count, &min, &max);
    const float scale = (max > -min ? max : min) / (bits == 2 ? -1 : -offset);
    for (size_t i = 0; i < count && scale != 0; i++) {
        const unsigned code = (unsigned)(values[i] / scale + offset + 0.5f);
        codes[i * bits / 8] |= (uint8_t)(min_size(code, (1u << bits) - 1) << (i * bits % 8));
    }
    return scale;
}

static void quantize_channels(const void *format, const matrix_t *weights, size_t first,
                              size_t count, uint8_t *bytes) {
    const onnx_peer_t *peer = format;
    for (size_t i = first * peer->groups; i < (first + count) * peer->groups; i++) {
        const size_t col = i % peer->groups * peer->group;
        const float scale = quantize_group(matrix_row(weights, i / peer->groups) + col,
                                           min_size(peer->group, weights->cols - col), peer->bits,
                                           bytes + i * peer->group * peer->bits / 8);
        memcpy(bytes + peer->code_bytes + i * sizeof scale, &scale, sizeof scale);
    }
}

status_t open_onnxruntime(const char *type_name, const matrix_t *weights, implementation_t *out) {
    char *rest;
    const size_t bits = strtoul(type_name + strlen("int"), &rest, 10);
    const size_t group = strtoul(rest + strlen("-g"), NULL, 10),
                 groups = divide_up(weights->cols, group);
    if (weights->rows * weights->cols < MIN_WEIGHT_COUNT)
        return FAIL(UNAVAILABLE, "ONNX Runtime is left out at so small a shape");
    TRY(start());
    onnx_peer_t *peer;
    TRY(ALLOCATE(peer, 1));
    *peer = (onnx_peer_t){.weights = weights,
                          .bits = bits,
                          .group = group,
                          .groups = groups,
                          .code_bytes = weights->rows * groups * group * bits / 8};
    *out = (implementation_t){.weight_bytes =
                                  peer->code_bytes + weights->rows * groups * sizeof(float),
                              .state = peer,
                              .prepare = prepare,
                              .call = call_onnx,
                              .close = close_onnx};
    name_append(&out->name, "ONNX Runtime %s", type_name);
    name_append(&out->version, "%s", OrtGetApiBase()->GetVersionString());
    AUTO_FREE uint8_t *quantized = NULL;
    TRY(quantize_for_peer((peer_quantizer_t){quantize_channels, peer, 1}, weights,
                          out->weight_bytes, &quantized));
    TRY(weight_copies_create(quantized, out->weight_bytes, opscope_cpu_cache_bytes(),
                             &peer->copies));
    /* It would keep equal tensors only once, and so in the cache. One bit tells them apart. */
    for (size_t copy = 1; copy < peer->copies.count; copy++)
        peer->copies.bytes[copy * peer->copies.stride + copy % peer->code_bytes] ^= 1;
    return OK;
}
