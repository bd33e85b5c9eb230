/* The way in. Registering the library makes a factory, which offers the CPU as its one device and
 * makes a provider for each session. The provider's name is the one that it was registered under.
 */
#include "config.h"
#include "integrations/onnxruntime/provider.h"

typedef struct {
    OrtEpFactory callbacks; /* first, so that they can cast back to the factory */
    char name[];
} factory_t;

static const char *get_name(const OrtEpFactory *factory) {
    return ((const factory_t *)factory)->name;
}

static const char *get_vendor(const OrtEpFactory *factory) {
    (void)factory;
    return "opscope";
}

static uint32_t get_vendor_id(const OrtEpFactory *factory) {
    (void)factory;
    return 0;
}

static const char *get_version(const OrtEpFactory *factory) {
    (void)factory;
    return PACKAGE_VERSION;
}

static OrtStatus *get_devices(OrtEpFactory *factory, const OrtHardwareDevice *const *devices,
                              size_t count, OrtEpDevice **out, size_t capacity, size_t *out_count) {
    *out_count = 0;
    for (size_t i = 0; capacity && i < count; i++) {
        if (ort->HardwareDevice_Type(devices[i]) != OrtHardwareDeviceType_CPU)
            continue;
        OrtStatus *status = ort->GetEpApi()->CreateEpDevice(factory, devices[i], NULL, NULL, out);
        *out_count = !status;
        return status;
    }
    return NULL;
}

static OrtStatus *create_provider(OrtEpFactory *factory, const OrtHardwareDevice *const *devices,
                                  const OrtKeyValuePairs *const *metadata, size_t device_count,
                                  const OrtSessionOptions *session, const OrtLogger *logger,
                                  OrtEp **out) {
    (void)devices;
    (void)metadata;
    (void)device_count;
    return to_host(provider_create(get_name(factory), session, logger, out));
}

static void release_provider(OrtEpFactory *factory, OrtEp *provider) {
    (void)factory;
    provider_destroy(provider);
}

/* Tensors stay in the CPU's own memory, so there is no allocator, transfer or stream. The runtime
 * asks all the same. */
static OrtStatus *create_no_allocator(OrtEpFactory *factory, const OrtMemoryInfo *memory,
                                      const OrtKeyValuePairs *options, OrtAllocator **out) {
    (void)factory;
    (void)memory;
    (void)options;
    *out = NULL;
    return NULL;
}

static OrtStatus *create_no_transfer(OrtEpFactory *factory, OrtDataTransferImpl **out) {
    (void)factory;
    *out = NULL;
    return NULL;
}

static bool has_streams(const OrtEpFactory *factory) {
    (void)factory;
    return false;
}

OPSCOPE_API OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base,
                                         const OrtLogger *logger, OrtEpFactory **factories,
                                         size_t capacity, size_t *count);
OPSCOPE_API OrtStatus *ReleaseEpFactory(OrtEpFactory *factory);

OrtStatus *CreateEpFactories(const char *name, const OrtApiBase *base, const OrtLogger *logger,
                             OrtEpFactory **factories, size_t capacity, size_t *count) {
    (void)logger;
    *count = 0;
    OrtStatus *status = host_connect(base);
    if (status || !capacity)
        return status;
    const size_t name_size = strlen(name) + 1;
    factory_t *factory = allocate(1, sizeof *factory + name_size);
    if (!factory)
        return to_host(SYSTEM_ERROR);
    factory->callbacks = (OrtEpFactory){.ort_version_supported = HOST_API_VERSION,
                                        .GetName = get_name,
                                        .GetVendor = get_vendor,
                                        .GetVendorId = get_vendor_id,
                                        .GetVersion = get_version,
                                        .GetSupportedDevices = get_devices,
                                        .CreateEp = create_provider,
                                        .ReleaseEp = release_provider,
                                        .CreateAllocator = create_no_allocator,
                                        .CreateDataTransfer = create_no_transfer,
                                        .IsStreamAware = has_streams};
    memcpy(factory->name, name, name_size);
    factories[(*count)++] = &factory->callbacks;
    return NULL;
}

OrtStatus *ReleaseEpFactory(OrtEpFactory *factory) {
    free(factory);
    return NULL;
}
