/* Runs plans on a CUDA device: opens it, loads their modules and uploads weights. */
#include "runtime/cuda_executor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/random.h>

#include "runtime/failure.h"
#include "runtime/model.h"

enum {
    DEFAULT_SHARED_BYTES = 48 << 10, /* what a kernel may use without opting in */
    DYNAMIC_SHARED_LIMIT = 8         /* a CUfunction_attribute */
};

/* A model's layers share their kernels, so each module is loaded once for all of them. */
typedef struct loaded_module {
    const opscope_module *source;
    void *handle;
    size_t users;
    struct loaded_module *next;
} loaded_module_t;

/* An operation has one for each step of each plan, in that order. */
typedef struct {
    loaded_module_t *module;
    void *function;
} loaded_kernel_t;

opscope_status opscope_cuda_enter(const cuda_session_t *session) {
    const cuda_driver_t *driver = &session->driver;
    return opscope_cuda_check(driver, driver->push_context(session->context),
                              "use the CUDA context");
}

void opscope_cuda_leave(const cuda_session_t *session) {
    void *popped;
    session->driver.pop_context(&popped);
}

static opscope_status adopt_context(cuda_session_t *session, void *context) {
    const cuda_driver_t *driver = &session->driver;
    session->context = context;
    OPSCOPE_TRY(opscope_cuda_enter(session));
    const cuda_result_t result = driver->get_context_device(&session->device);
    opscope_cuda_leave(session);
    return opscope_cuda_check(driver, result, "find the context's device");
}

static opscope_status retain_context(cuda_session_t *session, uint64_t number) {
    const cuda_driver_t *driver = &session->driver;
    OPSCOPE_TRY(opscope_cuda_device(driver, number, &session->device));
    const cuda_result_t result = driver->retain_primary_context(&session->context, session->device);
    session->holds_primary_context = result == 0;
    return opscope_cuda_check(driver, result, "create a CUDA context");
}

/* Its top 16 bits begin a NaN of every float type, so no finite number, small integer or pointer
 * matches it. The next 40 are random, so no input can be made to. */
static opscope_status make_counter_tag(uint64_t *out) {
    uint64_t random;
    if (getentropy(&random, sizeof random) != 0)
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "the system gives no random numbers");
    *out = (uint64_t)0x7ff5 << 48 | random >> 24 << 8;
    return OPSCOPE_OK;
}

static opscope_status open_cuda(const opscope_device *device, const char *driver,
                                opscope_session *out) {
    cuda_session_t *session = out->state = calloc(1, sizeof *session);
    if (!session)
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "out of memory");
    OPSCOPE_TRY(opscope_cuda_load(driver, &session->driver));
    OPSCOPE_TRY(device->context ? adopt_context(session, device->context)
                                : retain_context(session, device->number));
    OPSCOPE_TRY(opscope_cuda_describe(&session->driver, session->device, &session->properties));
    out->features = (uint64_t)session->properties.capability;
    out->multiprocessors = (uint32_t)session->properties.multiprocessors;
    return make_counter_tag(&session->counter_tag);
}

static void close_cuda(opscope_session *base) {
    cuda_session_t *session = base->state;
    if (session->holds_primary_context)
        session->driver.release_primary_context(session->device);
    free(session);
}

static opscope_status check_cuda_plan(const opscope_session *session, const opscope_plan *plan) {
    const cuda_properties_t *properties = &((const cuda_session_t *)session->state)->properties;
    if (!opscope_cuda_runs(session->features, plan->features))
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED,
                            "the kernels need %s%s, and %s is sm_%d; generate them for it "
                            "with --arch, which starts at sm_75",
                            plan->arch, plan->features & OPSCOPE_CUDA_EXACT_SM ? "" : " or later",
                            properties->name, properties->capability);
    /* A later architecture may have less shared memory than an earlier one. */
    for (size_t i = 0; i < plan->step_count; i++)
        if (plan->steps[i]->shared_bytes > (uint64_t)properties->block_shared_bytes)
            return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED,
                                "the %s kernels need %" PRIu64 " bytes of shared memory, and %s "
                                "has %d; generate them on it, or with the --arch nearest to sm_%d",
                                plan->arch, plan->steps[i]->shared_bytes, properties->name,
                                properties->block_shared_bytes, properties->capability);
    return OPSCOPE_OK;
}

/* A cubin runs within its major version. Elsewhere, or if the driver refuses it, the driver
 * compiles the PTX. */
static opscope_status load_image(cuda_session_t *session, const opscope_plan *plan,
                                 const opscope_module *source, void **handle) {
    const cuda_driver_t *driver = &session->driver;
    const bool binary_fits =
        opscope_cuda_sm(plan->features) / 10 == (uint64_t)session->properties.capability / 10;
    cuda_result_t result = binary_fits ? driver->load_module(handle, source->binary) : 0;
    if (!binary_fits || (result != 0 && result != CUDA_OUT_OF_MEMORY)) {
        session->has_loaded_text = true;
        result = driver->load_module(handle, source->text);
    }
    const int needed = (int)source->driver_version;
    if (result == CUDA_PTX_TOO_NEW)
        return OPSCOPE_FAIL(OPSCOPE_UNSUPPORTED,
                            "the kernels' PTX needs a driver for CUDA %d.%d, and this one is for "
                            "CUDA %d.%d; upgrade it, or generate them with an NVRTC that old, "
                            "which OPSCOPE_NVRTC can name",
                            needed / 1000, needed % 1000 / 10, driver->version / 1000,
                            driver->version % 1000 / 10);
    return opscope_cuda_check(driver, result, "load the kernels");
}

static opscope_status use_module(cuda_session_t *session, const opscope_plan *plan,
                                 const opscope_module *source, loaded_module_t **out) {
    loaded_module_t *module = session->modules;
    while (module && module->source != source)
        module = module->next;
    if (!module) {
        void *handle;
        OPSCOPE_TRY(load_image(session, plan, source, &handle));
        module = malloc(sizeof *module);
        if (!module) {
            session->driver.unload_module(handle);
            return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "out of memory");
        }
        *module = (loaded_module_t){source, handle, 0, session->modules};
        session->modules = module;
    }
    module->users++;
    *out = module;
    return OPSCOPE_OK;
}

static opscope_status load_plan(cuda_session_t *session, const opscope_plan *plan,
                                loaded_kernel_t *out) {
    const cuda_driver_t *driver = &session->driver;
    for (size_t i = 0; i < plan->step_count; i++, out++) {
        const opscope_step *step = plan->steps[i];
        OPSCOPE_TRY(use_module(session, plan, step->module, &out->module));
        cuda_result_t result =
            driver->get_function(&out->function, out->module->handle, step->entry);
        /* To the device's limit, since another plan may launch the same kernel with more. */
        if (result == 0 && step->shared_bytes > DEFAULT_SHARED_BYTES)
            result = driver->set_function_attribute(out->function, DYNAMIC_SHARED_LIMIT,
                                                    session->properties.block_shared_bytes);
        OPSCOPE_TRY(opscope_cuda_check(driver, result, "prepare a kernel"));
    }
    return OPSCOPE_OK;
}

static opscope_status load_kernels(opscope_op *op) {
    cuda_session_t *session = op->session->state;
    /* One more, with no module, marks the end. */
    loaded_kernel_t *kernels =
        calloc(opscope_steps_before(op, op->plan_count) + 1, sizeof *kernels);
    op->kernels = kernels;
    if (!kernels)
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "out of memory");
    OPSCOPE_TRY(opscope_cuda_enter(session));
    opscope_status status = OPSCOPE_OK;
    for (size_t i = 0; status == OPSCOPE_OK && i < op->plan_count; i++)
        status = load_plan(session, op->plans[i], kernels + opscope_steps_before(op, i));
    opscope_cuda_leave(session);
    return status;
}

static void unload_kernels(opscope_op *op) {
    cuda_session_t *session = op->session->state;
    for (const loaded_kernel_t *kernel = op->kernels; kernel->module; kernel++)
        kernel->module->users--;
    free(op->kernels);
    for (loaded_module_t **link = &session->modules; *link;) {
        loaded_module_t *module = *link;
        if (module->users) {
            link = &module->next;
            continue;
        }
        if (session->driver.push_context(session->context) == 0) {
            session->driver.unload_module(module->handle);
            opscope_cuda_leave(session);
        }
        *link = module->next;
        free(module);
    }
}

/* The driver aligns every allocation to 256 bytes, which is more than kernels need. */
static opscope_status upload(const opscope_session *base, const void *bytes, size_t size,
                             const void **copy) {
    const cuda_session_t *session = base->state;
    const cuda_driver_t *driver = &session->driver;
    OPSCOPE_TRY(opscope_cuda_enter(session));
    uint64_t address = 0;
    cuda_result_t result = driver->allocate(&address, size);
    if (result == 0)
        result = driver->copy_to_device(address, bytes, size);
    /* The copy may return early, and a non-blocking stream would not wait for it. */
    if (result == 0)
        result = driver->synchronize_stream(NULL);
    opscope_cuda_leave(session);
    *copy = (const void *)(uintptr_t)address;
    return opscope_cuda_check(driver, result, "upload the weights");
}

static void discard(const opscope_session *base, const void *copy) {
    const cuda_session_t *session = base->state;
    if (session->driver.push_context(session->context) != 0)
        return;
    session->driver.free((uintptr_t)copy);
    opscope_cuda_leave(session);
}

void *opscope_cuda_function(const opscope_op *op, const opscope_grid *grid) {
    const loaded_kernel_t *kernels = op->kernels;
    return kernels[opscope_steps_before(op, grid->plan) + grid->step].function;
}

const opscope_executor opscope_cuda_executor = {.open = open_cuda,
                                                .check_plan = check_cuda_plan,
                                                .launch = opscope_cuda_launch,
                                                .close = close_cuda,
                                                .load_kernels = load_kernels,
                                                .unload_kernels = unload_kernels,
                                                .upload = upload,
                                                .discard = discard};
