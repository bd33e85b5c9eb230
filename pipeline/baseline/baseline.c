/* Reads a baseline, and finds things in it. */
#include "pipeline/baseline/baseline.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "config.h"
#include "tuner/timing/kernel_report.h"

static const char remedy[] = "a baseline is what opscope-gen --json printed in an earlier run";

static bool is_kernel(const json_t *entry) {
    return *json_text_of(entry, "target") && *json_text_of(entry, "arch") &&
           json_is_integer(json_object_get(entry, "batch"));
}

/* Only the identifying members must be there. A missing measure makes its comparison fail. */
static bool is_tensor(const json_t *entry) {
    const json_t *kernels = json_object_get(entry, "kernels");
    for (size_t i = 0; i < json_array_size(kernels); i++)
        if (!is_kernel(json_array_get(kernels, i)))
            return false;
    return json_is_string(json_object_get(entry, "name")) && (!kernels || json_is_array(kernels));
}

static status_t check_version(const json_t *report) {
    const json_int_t version = json_integer_value(json_object_get(report, "version"));
    if (version < 1)
        return FAIL(BAD_INPUT, "it is not a report; %s", remedy);
    if (version > REPORT_VERSION)
        return FAIL(BAD_INPUT,
                    "it is a report of version %lld, and this release reads up to %d; upgrade, or "
                    "renew the baseline",
                    (long long)version, REPORT_VERSION);
    return OK;
}

static status_t index_tensors(const json_t *report, json_t *by_name) {
    const json_t *tensors = json_object_get(report, "tensors");
    if (json_array_size(tensors) == 0)
        return FAIL(BAD_INPUT, "it has no tensors%s; %s",
                    json_object_get(report, "error") ? ", because that run failed" : "", remedy);
    size_t i;
    json_t *tensor;
    json_array_foreach(tensors, i, tensor) {
        if (!is_tensor(tensor))
            return FAIL(BAD_INPUT, "tensor %zu is not as a report has it; %s", i + 1, remedy);
        const char *name = json_text_of(tensor, "name");
        if (json_object_get(by_name, name))
            return FAIL(BAD_INPUT, "it has two tensors called %s; %s", name, remedy);
        if (json_object_set(by_name, name, tensor) != 0)
            return FAIL(SYSTEM_ERROR, "out of memory");
    }
    return OK;
}

status_t baseline_read(const char *name, tolerances_t tolerances, baseline_t *out) {
    *out = (baseline_t){.path = name, .tolerances = tolerances, .tensors = json_object()};
    if (tolerances.speed >= 1 && isfinite(tolerances.speed))
        return FAIL(BAD_INPUT,
                    "--speed-tolerance %g would pass any kernel; give a share below 1, such as "
                    "0.15, or off",
                    tolerances.speed);
    json_auto_t *report = NULL;
    TRY(with_context("--baseline", json_read(name, &report)));
    TRY(with_context(name, check_version(report)));
    TRY(with_context(name, index_tensors(report, out->tensors)));
    const char *release = json_text_of(report, "generator");
    if (*release && strcmp(release, PACKAGE_STRING) != 0)
        log_warning("%s is from %s, whose reference kernels may differ; renew it", name, release);
    return OK;
}

void baseline_free(baseline_t *baseline) {
    json_decref(baseline->tensors);
}
