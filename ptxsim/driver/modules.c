/* Modules and their functions. */
#include <stdio.h>
#include <string.h>

#include "ptxsim/driver/driver.h"

struct CUmod_st {
    object_t base;
    program_t *program;
};

static void release_module(object_t *object) {
    program_free(((CUmodule)object)->program);
}

static bool is_machine_code(const char *image) {
    return strncmp(image, "\177ELF", 4) == 0 || strncmp(image, "\x50\xed\x55\xba", 4) == 0;
}

static CUresult load(CUmodule *module, const char *image, failure_t *failure) {
    CUcontext context = current_context();
    TRY(require(module && image, "the image, or the place for the module, is NULL"));
    TRY(check_not_capturing("cuModuleLoadData", false));
    if (is_machine_code(image)) {
        *failure =
            (failure_t){FAILURE_NEWER_TARGET, "the simulator runs PTX, not cubins or fatbins"};
        return fail_from(failure);
    }
    const program_host_t host = {newest_ptx_version(),
                                 (uint32_t)model_of(context->device)->architecture, context};
    program_t *parsed = program_parse(image, &host, failure);
    if (!parsed)
        return fail_from(failure);
    const CUresult result = object_create(module, sizeof **module, OBJECT_MODULE, context);
    if (result != CUDA_SUCCESS) {
        program_free(parsed);
        return result;
    }
    (*module)->base.release = release_module;
    (*module)->program = parsed;
    return CUDA_SUCCESS;
}

/* The value of the size option is replaced by the length written. */
static void write_log(unsigned count, const CUjit_option *options, void **values,
                      CUjit_option buffer_option, CUjit_option size_option, const char *text) {
    char *buffer = NULL;
    void **size = NULL;
    for (unsigned index = 0; index < count; index++) {
        if (options[index] == buffer_option)
            buffer = values[index];
        if (options[index] == size_option)
            size = &values[index];
    }
    if (buffer && size && (unsigned)(uintptr_t)*size) {
        snprintf(buffer, (unsigned)(uintptr_t)*size, "%s", text);
        *size = (void *)strlen(buffer);
    }
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned num,
                            CUjit_option *options, void **values) {
    ENTER(NEEDS_CONTEXT);
    TRY(require(!num || (options && values), "the options are NULL"));
    failure_t failure = {0};
    const CUresult result = load(module, image, &failure);
    write_log(num, options, values, CU_JIT_INFO_LOG_BUFFER, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, "");
    write_log(num, options, values, CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
              result == CUDA_SUCCESS ? "" : failure.message);
    return result;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    return cuModuleLoadDataEx(module, image, 0, NULL, NULL);
}

CUresult cuModuleUnload(CUmodule mod) {
    ENTER(NEEDS_CONTEXT);
    TRY(check_not_capturing("cuModuleUnload", false));
    return object_destroy(mod, OBJECT_MODULE);
}

/* Asking twice gives one handle, so that its attributes hold. */
static CUresult function_of(CUmodule module, const kernel_t *kernel, CUfunction *out) {
    for (*out = NULL; (*out = next_object(*out, OBJECT_FUNCTION));) {
        if ((*out)->kernel == kernel)
            return CUDA_SUCCESS;
    }
    TRY(object_create(out, sizeof **out, OBJECT_FUNCTION, module));
    (*out)->context = (CUcontext)module->base.parent;
    (*out)->program = module->program;
    (*out)->kernel = kernel;
    (*out)->dynamic_shared_limit = DEFAULT_SHARED_LIMIT - (int)kernel->static_shared_size;
    (*out)->carveout = CU_SHAREDMEM_CARVEOUT_DEFAULT;
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *func, CUmodule mod, const char *name) {
    ENTER(NEEDS_CONTEXT);
    TRY(require(func && name, "the name, or the place for the function, is NULL"));
    TRY(object_check(mod, OBJECT_MODULE));
    for (uint32_t index = 0; index < mod->program->kernel_count; index++) {
        if (strcmp(mod->program->kernels[index].name, name) == 0)
            return function_of(mod, &mod->program->kernels[index], func);
    }
    return fail(CUDA_ERROR_NOT_FOUND, "the module has no kernel %s", name);
}

CUresult cuFuncSetAttribute(CUfunction func, CUfunction_attribute attribute, int value) {
    ENTER(NEEDS_CONTEXT);
    TRY(object_check(func, OBJECT_FUNCTION));
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
        TRY(require(value >= -1 && value <= 100, "a carveout is a percentage"));
        func->carveout = value;
        return CUDA_SUCCESS;
    }
    TRY(require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                "that attribute cannot be set"));
    const device_model_t *model = model_of(func->context->device);
    const int limit = (model->shared_kib << 10) - (int)func->kernel->static_shared_size;
    if (value < 0 || value > limit)
        return fail(CUDA_ERROR_INVALID_VALUE,
                    "%s may have %d bytes of dynamic shared memory on sm_%d, not %d",
                    func->kernel->name, limit, model->architecture, value);
    func->dynamic_shared_limit = value;
    return CUDA_SUCCESS;
}

/* There is no machine code, so no registers are counted. */
CUresult cuFuncGetAttribute(int *pi, CUfunction_attribute attribute, CUfunction func) {
    ENTER(NEEDS_CONTEXT);
    TRY(require(pi && (unsigned)attribute < CU_FUNC_ATTRIBUTE_MAX, "there is no such attribute"));
    TRY(object_check(func, OBJECT_FUNCTION));
    const kernel_t *kernel = func->kernel;
    const int values[CU_FUNC_ATTRIBUTE_MAX] = {
        [CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK] =
            kernel->max_threads ? (int)kernel->max_threads : MAX_THREADS,
        [CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES] = (int)kernel->static_shared_size,
        [CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES] = (int)kernel->local_size,
        [CU_FUNC_ATTRIBUTE_PTX_VERSION] = (int)func->program->target,
        [CU_FUNC_ATTRIBUTE_BINARY_VERSION] = model_of(func->context->device)->architecture,
        [CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES] = func->dynamic_shared_limit,
        [CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT] = func->carveout,
    };
    *pi = values[attribute];
    return CUDA_SUCCESS;
}
