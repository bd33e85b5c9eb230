/* opscope._native: libopscope's calls, for the package's Python, which checks every address and
 * size before it comes here. _native.pyi has the signatures.
 *
 * A bound model is a capsule. A call holds a reference to it, so it cannot be freed under one. */
#define Py_LIMITED_API 0x030a0000
#include <Python.h>
#include <dlfcn.h>
#include <stdbool.h>

#include "python/native/threads.h"
#include "runtime/failure.h"
#include "runtime/library_file.h"

/* clang-format off */
#define EACH_FUNCTION(DO) \
    DO(last_error) DO(open_bundle) DO(open_library) DO(close) DO(bind) DO(unbind) DO(count) \
    DO(at) DO(describe) DO(workspace_size) DO(matmul) DO(pool_create) DO(pool_run) DO(pool_destroy)
/* clang-format on */

/* One copy of libopscope. Each bundle brings its own, which is never too old for it. */
typedef struct {
#define DECLARE(name) __typeof__(opscope_##name) *(name);
    EACH_FUNCTION(DECLARE)
} runtime_t;

typedef struct {
    void *library;
    runtime_t call;
    opscope_device device;
    opscope_model *model;
    opscope_instance *instance;
    opscope_pool *pool; /* started by the first product that needs it */
    unsigned generation, pool_generation;
} binding_t;

static PyObject *error_type;

/* A message may quote a path, or be cut short within a character. */
static PyObject *fail(const char *message) {
    PyObject *text = PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "replace");
    if (text)
        PyErr_SetObject(error_type, text);
    Py_XDECREF(text);
    return NULL;
}

/* The bundle's runtime cannot check itself, and one of 0.1.0 does not check the kernels either. */
static opscope_status check_libraries(const char *folder, bool has_runtime) {
    char kernels[NAME_MAX + 1];
    OPSCOPE_TRY(opscope_find_kernel_library(folder, kernels));
    OPSCOPE_TRY(opscope_check_library(folder, kernels));
    return has_runtime ? opscope_check_library(folder, "libopscope.so") : OPSCOPE_OK;
}

/* Returns why not, or NULL. */
static const char *load_runtime(const char *path, binding_t *binding) {
    binding->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!binding->library)
        return dlerror();
#define FIND(name)                                                                 \
    binding->call.name =                                                           \
        (__typeof__(binding->call.name))dlsym(binding->library, "opscope_" #name); \
    if (!binding->call.name)                                                       \
        return "this libopscope lacks opscope_" #name "; generate the bundle again";
    EACH_FUNCTION(FIND)
    return NULL;
}

/* The child of a fork must neither join the parent's threads nor use its GPU. */
static void release(PyObject *capsule) {
    binding_t *binding = PyCapsule_GetPointer(capsule, NULL);
    if (binding->device.target != OPSCOPE_CPU && binding->generation != threads_generation())
        return;
    if (binding->pool && binding->pool_generation == threads_generation())
        binding->call.pool_destroy(binding->pool);
    if (binding->instance)
        binding->call.unbind(binding->instance);
    if (binding->model)
        binding->call.close(binding->model);
    if (binding->library)
        dlclose(binding->library);
    free(binding);
}

static const char *open_and_bind(binding_t *binding, const char *folder, const char *weights) {
    PyThreadState *python = PyEval_SaveThread();
    opscope_status status = *weights ? binding->call.open_library(folder, weights, &binding->model)
                                     : binding->call.open_bundle(folder, &binding->model);
    if (status == OPSCOPE_OK)
        status = binding->call.bind(binding->model, &binding->device, &binding->instance);
    PyEval_RestoreThread(python);
    return status == OPSCOPE_OK ? NULL : binding->call.last_error();
}

static PyObject *bind_model(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *runtime_path, *folder, *weights;
    opscope_device device = {.size = sizeof device};
    if (!PyArg_ParseTuple(arguments, "yyyIkzIk", &runtime_path, &folder, &weights, &device.target,
                          &device.number, &device.arch, &device.threads, &device.io_types))
        return NULL;
    /* An installed runtime is named with no folder. */
    if (check_libraries(folder, strchr(runtime_path, '/') != NULL) != OPSCOPE_OK)
        return fail(opscope_last_error());
    binding_t *binding = malloc(sizeof *binding);
    if (!binding)
        return PyErr_NoMemory();
    *binding = (binding_t){.device = device, .generation = threads_generation()};
    PyObject *capsule = PyCapsule_New(binding, NULL, release);
    if (!capsule) {
        free(binding);
        return NULL;
    }
    const char *failure = load_runtime(runtime_path, binding);
    if (!failure)
        failure = open_and_bind(binding, folder, weights);
    if (!failure)
        return capsule;
    fail(failure);
    Py_DECREF(capsule);
    return NULL;
}

static int as_binding(PyObject *capsule, void *out) {
    *(binding_t **)out = PyCapsule_GetPointer(capsule, NULL);
    return *(binding_t **)out != NULL;
}

static PyObject *count(PyObject *Py_UNUSED(module), PyObject *capsule) {
    binding_t *binding;
    return as_binding(capsule, (void *)&binding)
               ? PyLong_FromSize_t(binding->call.count(binding->instance))
               : NULL;
}

static PyObject *describe(PyObject *Py_UNUSED(module), PyObject *arguments) {
    binding_t *binding;
    size_t index, m;
    if (!PyArg_ParseTuple(arguments, "O&kk", as_binding, &binding, &index, &m))
        return NULL;
    const opscope_op *op = binding->call.at(binding->instance, index);
    opscope_info info = {.size = sizeof info};
    if (binding->call.describe(op, m, &info) != OPSCOPE_OK)
        return fail(binding->call.last_error());
    return Py_BuildValue("{sy sk sk ss ss sk ss ss sI sk}", "name", info.name, "rows", info.rows,
                         "cols", info.cols, "format", info.format, "activations", info.activations,
                         "weight_bytes", info.weight_bytes, "arch", info.arch, "kernel",
                         info.kernel, "io_type", info.io_type, "workspace_size",
                         binding->call.workspace_size(op, m));
}

/* The interpreter's lock must be held, since it guards the pool's start. */
static opscope_status choose_threads(binding_t *binding, unsigned *openmp_threads,
                                     opscope_args *args) {
    if (*openmp_threads && !binding->device.threads &&
        (*openmp_threads == 1 || openmp_is_usable())) {
        args->parallel_for = *openmp_threads > 1 ? openmp_run : NULL;
        args->parallel_context = openmp_threads;
        return OPSCOPE_OK;
    }
    opscope_status status = OPSCOPE_OK;
    if (!binding->pool || binding->pool_generation != threads_generation()) {
        binding->pool = NULL;
        binding->pool_generation = threads_generation();
        status = binding->call.pool_create(binding->device.threads, &binding->pool);
    }
    args->parallel_for = binding->call.pool_run;
    args->parallel_context = binding->pool;
    return status;
}

static PyObject *matmul(PyObject *Py_UNUSED(module), PyObject *arguments) {
    binding_t *binding;
    size_t index;
    unsigned openmp_threads;
    opscope_args args = {.size = sizeof args};
    if (!PyArg_ParseTuple(arguments, "O&kk(kk)(kk)kk(Ikk)", as_binding, &binding, &index, &args.m,
                          &args.x.handle, &args.x_stride, &args.y.handle, &args.y_stride,
                          &args.bias.handle, &args.accumulate, &openmp_threads, &args.stream,
                          &args.workspace.handle))
        return NULL;
    const opscope_op *op = binding->call.at(binding->instance, index);
    void *workspace = NULL;
    if (binding->device.target == OPSCOPE_CPU) {
        if (choose_threads(binding, &openmp_threads, &args) != OPSCOPE_OK)
            return fail(binding->call.last_error());
        const size_t size = binding->call.workspace_size(op, args.m);
        args.workspace.pointer = workspace = malloc(size);
        if (size && !workspace)
            return PyErr_NoMemory();
    }
    PyThreadState *python = PyEval_SaveThread();
    const opscope_status status = binding->call.matmul(op, &args);
    free(workspace);
    PyEval_RestoreThread(python);
    return status == OPSCOPE_OK ? Py_NewRef(Py_None) : fail(binding->call.last_error());
}

static PyObject *adopt_openmp(PyObject *Py_UNUSED(module), PyObject *path) {
    const char *library = PyBytes_AsString(path);
    if (!library)
        return NULL;
    openmp_adopt(library);
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"bind", bind_model, METH_VARARGS, NULL},     {"count", count, METH_O, NULL},
    {"describe", describe, METH_VARARGS, NULL},   {"matmul", matmul, METH_VARARGS, NULL},
    {"adopt_openmp", adopt_openmp, METH_O, NULL}, {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "opscope._native", .m_size = -1,
                                 .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) {
    if (threads_watch_forks() != 0)
        return PyErr_NoMemory();
    error_type = PyErr_NewExceptionWithDoc(
        "opscope.Error", "libopscope failed, or a bundle cannot do what was asked of it.",
        PyExc_RuntimeError, NULL);
    PyObject *module = error_type ? PyModule_Create(&definition) : NULL;
    if (module && PyModule_AddObjectRef(module, "Error", error_type) != 0)
        Py_CLEAR(module);
    return module;
}
