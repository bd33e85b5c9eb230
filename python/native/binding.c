/* What an opscope.Operation calls: a bundle that is bound to a device, or one packed matrix.
 *
 * A binding is a capsule. A call holds a reference to it, so it cannot be freed under one. */
#include "python/native/module.h"

#include <dlfcn.h>

#include "python/native/packed.h"
#include "python/native/runtime.h"
#include "python/native/threads.h"
#include "runtime/failure.h"
#include "runtime/library_file.h"

typedef struct {
    runtime_t *runtime;
    opscope_device device;
    unsigned generation;

    /* A bundle's. */
    void *library;
    runtime_t bundled_runtime;
    opscope_model *model;
    opscope_instance *instance;

    /* A packed matrix's. */
    PyObject *owner; /* of its memory */
    const void *weights;
    const opscope_op *op;
} binding_t;

/* The bundle's runtime cannot check itself, and one of 0.1.0 does not check the kernels either. */
static opscope_status check_libraries(const char *folder, bool has_runtime) {
    char kernels[NAME_MAX + 1];
    OPSCOPE_TRY(opscope_find_kernel_library(folder, kernels));
    OPSCOPE_TRY(opscope_check_library(folder, kernels));
    return has_runtime ? opscope_check_library(folder, "libopscope.so") : OPSCOPE_OK;
}

/* Returns why not, or NULL. */
static const char *load_runtime(const char *path, binding_t *binding) {
    runtime_t *runtime = binding->runtime = &binding->bundled_runtime;
    runtime->pool_threads = binding->device.threads;
    binding->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!binding->library)
        return dlerror();
#define FIND(name)                                                                        \
    runtime->name = (__typeof__(runtime->name))dlsym(binding->library, "opscope_" #name); \
    if (!runtime->name)                                                                   \
        return "this libopscope lacks opscope_" #name "; generate the bundle again";
    EACH_RUNTIME_FUNCTION(FIND)
    return NULL;
}

/* The child of a fork must not use the parent's GPU. */
static void release(PyObject *capsule) {
    binding_t *binding = PyCapsule_GetPointer(capsule, NULL);
    if (binding->device.target != OPSCOPE_CPU && binding->generation != threads_generation())
        return;
    runtime_stop_pool(&binding->bundled_runtime);
    if (binding->instance)
        binding->runtime->unbind(binding->instance);
    if (binding->model)
        binding->runtime->close(binding->model);
    if (binding->library)
        dlclose(binding->library);
    Py_XDECREF(binding->owner);
    free(binding);
}

static PyObject *new_binding(binding_t **out) {
    *out = malloc(sizeof **out);
    if (!*out)
        return PyErr_NoMemory();
    **out = (binding_t){.runtime = &own_runtime, .generation = threads_generation()};
    PyObject *capsule = PyCapsule_New(*out, NULL, release);
    if (!capsule)
        free(*out);
    return capsule;
}

static const char *open_and_bind(binding_t *binding, const char *folder, const char *weights) {
    const runtime_t *runtime = binding->runtime;
    PyThreadState *python = PyEval_SaveThread();
    opscope_status status = *weights ? runtime->open_library(folder, weights, &binding->model)
                                     : runtime->open_bundle(folder, &binding->model);
    if (status == OPSCOPE_OK)
        status = runtime->bind(binding->model, &binding->device, &binding->instance);
    PyEval_RestoreThread(python);
    return status == OPSCOPE_OK ? NULL : runtime->last_error();
}

PyObject *native_bind(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *runtime_path, *folder, *weights;
    opscope_device device = {.size = sizeof device};
    if (!PyArg_ParseTuple(arguments, "yyyIkzIk", &runtime_path, &folder, &weights, &device.target,
                          &device.number, &device.arch, &device.threads, &device.io_types))
        return NULL;
    /* An installed runtime is named with no folder. */
    if (check_libraries(folder, strchr(runtime_path, '/') != NULL) != OPSCOPE_OK)
        return fail(opscope_last_error());
    binding_t *binding;
    PyObject *capsule = new_binding(&binding);
    if (!capsule)
        return NULL;
    binding->device = device;
    const char *failure = load_runtime(runtime_path, binding);
    if (!failure)
        failure = open_and_bind(binding, folder, weights);
    if (!failure)
        return capsule;
    fail(failure);
    Py_DECREF(capsule);
    return NULL;
}

PyObject *native_bind_packed(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *owner;
    packed_t packed;
    if (!PyArg_ParseTuple(arguments, "OO&", &owner, as_packed, &packed))
        return NULL;
    const opscope_op *op = packed_operation(&packed, OPSCOPE_F32);
    if (!op)
        return fail(opscope_last_error());
    binding_t *binding;
    PyObject *capsule = new_binding(&binding);
    if (capsule) {
        binding->owner = Py_NewRef(owner);
        binding->weights = packed.matrix.weights;
        binding->op = op;
    }
    return capsule;
}

static int as_binding(PyObject *capsule, void *out) {
    *(binding_t **)out = PyCapsule_GetPointer(capsule, NULL);
    return *(binding_t **)out != NULL;
}

static const opscope_op *operation_at(const binding_t *binding, size_t index) {
    return binding->op ? binding->op : binding->runtime->at(binding->instance, index);
}

PyObject *native_count(PyObject *Py_UNUSED(module), PyObject *capsule) {
    binding_t *binding;
    return as_binding(capsule, (void *)&binding)
               ? PyLong_FromSize_t(binding->runtime->count(binding->instance))
               : NULL;
}

PyObject *native_describe(PyObject *Py_UNUSED(module), PyObject *arguments) {
    binding_t *binding;
    size_t index, m;
    if (!PyArg_ParseTuple(arguments, "O&kk", as_binding, &binding, &index, &m))
        return NULL;
    const opscope_op *op = operation_at(binding, index);
    opscope_info info = {.size = sizeof info};
    if (binding->runtime->describe(op, m, &info) != OPSCOPE_OK)
        return fail(binding->runtime->last_error());
    return Py_BuildValue("{sy sk sk ss ss sk ss ss sI sk}", "name", info.name, "rows", info.rows,
                         "cols", info.cols, "format", info.format, "activations", info.activations,
                         "weight_bytes", info.weight_bytes, "arch", info.arch, "kernel",
                         info.kernel, "io_type", info.io_type, "workspace_size",
                         binding->runtime->workspace_size(op, m));
}

PyObject *native_matmul(PyObject *Py_UNUSED(module), PyObject *arguments) {
    binding_t *binding;
    size_t index;
    unsigned openmp_threads;
    opscope_args args = {.size = sizeof args};
    if (!PyArg_ParseTuple(arguments, "O&kk(kk)(kk)kk(Ikk)", as_binding, &binding, &index, &args.m,
                          &args.x.handle, &args.x_stride, &args.y.handle, &args.y_stride,
                          &args.bias.handle, &args.accumulate, &openmp_threads, &args.stream,
                          &args.workspace.handle))
        return NULL;
    runtime_t *runtime = binding->runtime;
    const opscope_op *op = operation_at(binding, index);
    args.weights = binding->weights;
    void *workspace = NULL;
    if (binding->device.target == OPSCOPE_CPU) {
        if (runtime_choose_threads(runtime, &openmp_threads, &args) != OPSCOPE_OK)
            return fail(runtime->last_error());
        const size_t size = runtime->workspace_size(op, args.m);
        args.workspace.pointer = workspace = malloc(size);
        if (size && !workspace)
            return PyErr_NoMemory();
    }
    PyThreadState *python = PyEval_SaveThread();
    const opscope_status status = runtime->matmul(op, &args);
    free(workspace);
    PyEval_RestoreThread(python);
    return status == OPSCOPE_OK ? Py_NewRef(Py_None) : fail(runtime->last_error());
}
