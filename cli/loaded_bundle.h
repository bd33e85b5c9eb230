/* A bundle that opscope-run has opened. */
#ifndef CLI_LOADED_BUNDLE_H
#define CLI_LOADED_BUNDLE_H

#include "base/json.h"

#include "device/target.h"

typedef struct {
    const char *folder;        /* a bundle, a folder of weights, or a weights file alone */
    const char *kernels;       /* the kernel library; NULL for the bundle's own */
    const char *name;          /* a tensor's, or a glob; NULL for all */
    const char *target, *arch; /* NULL for the arch's or the first, and for the best that runs */
    size_t device, threads;
    uint64_t io_types; /* as in opscope_device */
    bool check_all_files, decode_only;
} load_options_t;

typedef struct {
    const char *folder;
    json_t *manifest; /* of the weights, if they have one */
    opscope_model *model;
    const target_t *target;
    device_context_t device_context;
    opscope_instance *instance;
    size_t count;
    const opscope_op **ops; /* those that were asked for */
} loaded_bundle_t;

/* The kernels are not loaded unless they match the manifest. `out` must not be moved. */
status_t bundle_load(const load_options_t *options, loaded_bundle_t *out);
void bundle_unload(loaded_bundle_t *bundle);

const char *op_name(const opscope_op *op);
opscope_info describe_op(const opscope_op *op, size_t m);

/* What the manifest says of the tensors that were asked for, as a report. */
json_t *bundle_report(const loaded_bundle_t *bundle);

#endif
