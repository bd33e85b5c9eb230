/* The part of DLPack's ABI, version 1.3, by which C reads and makes PyTorch's tensors with no
 * Python call and no link to libtorch. */
#ifndef PYTHON_NATIVE_DLPACK_H
#define PYTHON_NATIVE_DLPACK_H

#include <stdint.h>

#define DLPACK_CAPSULE_NAME "dlpack_exchange_api"

enum { DLPACK_MAJOR_VERSION = 1, DLPACK_CPU = 1 };
enum { DLPACK_UINT = 1, DLPACK_FLOAT = 2, DLPACK_BFLOAT = 4 };

typedef struct {
    void *data;
    int32_t device_type, device_number;
    int32_t rank;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    int64_t *shape, *strides; /* the strides count elements */
    uint64_t byte_offset;
} dl_tensor_t;

typedef struct dl_managed_tensor {
    uint32_t major_version, minor_version;
    void *context;
    void (*release)(struct dl_managed_tensor *self);
    uint64_t flags;
    dl_tensor_t tensor;
} dl_managed_tensor_t;

/* Both calls return 0, or else raise a Python exception. */
typedef struct {
    uint32_t major_version, minor_version;
    void *older_versions, *allocate, *export_managed;
    int (*to_object)(dl_managed_tensor_t *tensor, void **object);
    int (*view_object)(void *object, dl_tensor_t *view); /* valid until Python runs again */
} dl_exchange_t;

#endif
