/* Stands between examples/vulkan.c and the runtime, by the linker's --wrap. It makes the mistake
 * that $MISTAKE names, and ends the program if libopscope allocates during a product. */
#include <opscope.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__typeof__(opscope_bind) __real_opscope_bind;
__typeof__(opscope_unbind) __real_opscope_unbind;
__typeof__(opscope_matmul) __real_opscope_matmul;
__typeof__(opscope_vulkan_features) __real_opscope_vulkan_features;
__typeof__(malloc) __real_malloc;
__typeof__(calloc) __real_calloc;

static bool is_watching;

static bool makes(const char *mistake) {
    const char *setting = getenv("MISTAKE");
    return setting && strcmp(setting, mistake) == 0;
}

static void note_allocation(void) {
    if (!is_watching)
        return;
    fputs("libopscope allocated\n", stderr);
    exit(1);
}

void *__wrap_malloc(size_t size) {
    note_allocation();
    return __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    note_allocation();
    return __real_calloc(count, size);
}

uint64_t __wrap_opscope_vulkan_features(const opscope_model *model) {
    return makes("no features") ? 0 : __real_opscope_vulkan_features(model);
}

opscope_status __wrap_opscope_bind(const opscope_model *model, const opscope_device *caller_device,
                                   opscope_instance **instance) {
    opscope_vulkan_context context = *(const opscope_vulkan_context *)caller_device->context;
    opscope_device device = *caller_device;
    device.context = makes("no context") ? NULL : &context;
    if (makes("false push descriptors"))
        context.features |= OPSCOPE_VULKAN_PUSH_DESCRIPTORS;
    is_watching = makes("watching bind");
    return __real_opscope_bind(model, &device, instance);
}

void __wrap_opscope_unbind(opscope_instance *instance) {
    __real_opscope_unbind(makes("no unbind") ? NULL : instance);
}

opscope_status __wrap_opscope_matmul(const opscope_op *op, const opscope_args *caller_args) {
    opscope_args args = *caller_args;
    args.stream = makes("no command buffer") ? NULL : args.stream;
    args.descriptor_pool = makes("no pool") ? 0 : args.descriptor_pool;
    args.x.offset += makes("odd offset");
    args.m = makes("no rows") ? 0 : args.m;
    args.stream = args.m ? args.stream : NULL; /* so that nothing can be recorded */
    is_watching = true;
    opscope_status status = __real_opscope_matmul(op, &args);
    if (status == OPSCOPE_OK && makes("no barrier"))
        status = __real_opscope_matmul(op, &args);
    is_watching = false;
    return status;
}
