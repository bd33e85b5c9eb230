/* Runs a model through ONNX Runtime's C API, for sessions.py and for the provider's tests.
 *
 *     c_host LIBONNXRUNTIME MODEL THREADS [PROVIDER [OPTION VALUE]...]
 *
 * It writes a line once the model has loaded. A request on standard input is a line "SECONDS
 * COUNT", and then that many tensors. The model runs on them until that time has passed. The reply
 * is a line with the seconds that one run took, and then the first output. A tensor is a line "NAME
 * TYPE RANK DIMENSION...", and then its bytes. */
#include <dlfcn.h>
#include <inttypes.h>
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { API_VERSION = 24, MAX_TENSORS = 256, MAX_RANK = 8, MAX_OPTIONS = 8, LINE_SIZE = 512 };

static const OrtApi *ort;

static void require(int condition, const char *message) {
    if (condition)
        return;
    fprintf(stderr, "c_host: %s\n", message);
    exit(1);
}

static void check(const OrtStatus *status) {
    require(!status, status ? ort->GetErrorMessage(status) : "");
}

static void load_runtime(const char *path) {
    void *library = dlopen(path, RTLD_NOW);
    require(library != NULL, dlerror());
    __typeof__(OrtGetApiBase) *get_base = (__typeof__(get_base))dlsym(library, "OrtGetApiBase");
    ort = get_base ? get_base()->GetApi(API_VERSION) : NULL;
    require(ort != NULL, "that is not ONNX Runtime 1.24 or later");
}

static void add_provider(OrtEnv *env, OrtSessionOptions *options, char **arguments, size_t count) {
    const char *keys[MAX_OPTIONS], *values[MAX_OPTIONS];
    require(count % 2 && count / 2 <= MAX_OPTIONS, "give each option a value");
    for (size_t i = 0; i < count / 2; i++) {
        keys[i] = arguments[1 + 2 * i];
        values[i] = arguments[2 + 2 * i];
    }
    const OrtEpDevice *const *devices;
    size_t device_count;
    check(ort->RegisterExecutionProviderLibrary(env, "opscope", arguments[0]));
    check(ort->GetEpDevices(env, &devices, &device_count));
    for (size_t i = 0; i < device_count; i++)
        if (strcmp(ort->EpDevice_EpName(devices[i]), "opscope") == 0)
            check(ort->SessionOptionsAppendExecutionProvider_V2(options, env, &devices[i], 1, keys,
                                                                values, count / 2));
}

typedef struct {
    size_t count;
    char *names[MAX_TENSORS];
    OrtValue *values[MAX_TENSORS];
} tensors_t;

static void release_values(tensors_t *tensors) {
    for (size_t i = 0; i < tensors->count; i++) {
        ort->ReleaseValue(tensors->values[i]);
        tensors->values[i] = NULL;
    }
}

static void read_tensor(OrtAllocator *allocator, char line[LINE_SIZE], OrtValue **out) {
    char *rest = fgets(line, LINE_SIZE, stdin) ? strchr(line, ' ') : NULL;
    require(rest != NULL, "a tensor is missing");
    *rest++ = '\0';
    const ONNXTensorElementDataType type = (ONNXTensorElementDataType)strtol(rest, &rest, 10);
    size_t rank = strtoul(rest, &rest, 10), size;
    require(rank <= MAX_RANK, "a tensor has too many dimensions");
    int64_t shape[MAX_RANK];
    for (size_t i = 0; i < rank; i++)
        shape[i] = strtol(rest, &rest, 10);
    void *bytes;
    check(ort->CreateTensorAsOrtValue(allocator, shape, rank, type, out));
    check(ort->GetTensorSizeInBytes(*out, &size));
    check(ort->GetTensorMutableData(*out, &bytes));
    require(!size || fread(bytes, size, 1, stdin), "a tensor is cut short");
}

static void write_tensor(const char *name, OrtValue *value) {
    OrtTensorTypeAndShapeInfo *info;
    ONNXTensorElementDataType type;
    size_t rank, size;
    int64_t shape[MAX_RANK];
    void *bytes;
    check(ort->GetTensorTypeAndShape(value, &info));
    check(ort->GetTensorElementType(info, &type));
    check(ort->GetDimensionsCount(info, &rank));
    require(rank <= MAX_RANK, "the output has too many dimensions");
    check(ort->GetDimensions(info, shape, rank));
    ort->ReleaseTensorTypeAndShapeInfo(info);
    printf("%s %d %zu", name, type, rank);
    for (size_t i = 0; i < rank; i++)
        printf(" %" PRId64, shape[i]);
    check(ort->GetTensorSizeInBytes(value, &size));
    check(ort->GetTensorMutableData(value, &bytes));
    require(puts("") >= 0 && (!size || fwrite(bytes, size, 1, stdout)) && !fflush(stdout),
            "cannot write");
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static void run(OrtSession *session, const tensors_t *inputs, tensors_t *outputs) {
    release_values(outputs);
    check(ort->Run(session, NULL, (const char *const *)inputs->names,
                   (const OrtValue *const *)inputs->values, inputs->count,
                   (const char *const *)outputs->names, outputs->count, outputs->values));
}

/* The first run wakes the threads and fills the caches, and is not timed. */
static double time_runs(OrtSession *session, const tensors_t *inputs, tensors_t *outputs,
                        double seconds) {
    run(session, inputs, outputs);
    const double start = now();
    size_t runs = 0;
    for (; now() - start < seconds; runs++)
        run(session, inputs, outputs);
    return runs ? (now() - start) / (double)runs : 0;
}

static void serve(OrtSession *session, OrtAllocator *allocator) {
    static char lines[MAX_TENSORS][LINE_SIZE];
    static tensors_t inputs, outputs;
    check(ort->SessionGetOutputCount(session, &outputs.count));
    require(outputs.count <= MAX_TENSORS, "the model has too many outputs");
    for (size_t i = 0; i < outputs.count; i++)
        check(ort->SessionGetOutputName(session, i, allocator, &outputs.names[i]));
    require(puts("ready") >= 0 && !fflush(stdout), "cannot write");
    for (char request[LINE_SIZE], *rest; fgets(request, sizeof request, stdin);) {
        const double seconds = strtod(request, &rest);
        inputs.count = strtoul(rest, NULL, 10);
        require(inputs.count <= MAX_TENSORS, "there are too many inputs");
        for (size_t i = 0; i < inputs.count; i++) {
            inputs.names[i] = lines[i];
            read_tensor(allocator, lines[i], &inputs.values[i]);
        }
        printf("%g\n", time_runs(session, &inputs, &outputs, seconds));
        write_tensor(outputs.names[0], outputs.values[0]);
        release_values(&inputs);
        release_values(&outputs);
    }
}

int main(int argc, char **argv) {
    require(argc >= 4, "usage: c_host LIBONNXRUNTIME MODEL THREADS [PROVIDER [OPTION VALUE]...]");
    load_runtime(argv[1]);
    OrtEnv *env;
    OrtSessionOptions *options;
    OrtSession *session;
    OrtAllocator *allocator;
    check(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "c_host", &env));
    check(ort->CreateSessionOptions(&options));
    check(ort->SetIntraOpNumThreads(options, (int)strtol(argv[3], NULL, 10)));
    if (argc > 4)
        add_provider(env, options, argv + 4, (size_t)argc - 4);
    check(ort->CreateSession(env, argv[2], options, &session));
    check(ort->GetAllocatorWithDefaultOptions(&allocator));
    serve(session, allocator);
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    if (argc > 4)
        check(ort->UnregisterExecutionProviderLibrary(env, "opscope"));
    ort->ReleaseEnv(env);
    return 0;
}
