/* Parses and checks the provider's options. */
#include "integrations/onnxruntime/options.h"

#include <fnmatch.h>
#include <locale.h>
#include <math.h>
#include <strings.h>

enum { MAX_ACCURACY_LEVEL = 4, MAX_LOAD_THREADS = 1024 };

static status_t parse_whole_number(const char *text, unsigned max, unsigned *out) {
    char *end;
    const unsigned long number = strtoul(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || number > max)
        return FAIL(BAD_INPUT, "'%s' is not a whole number from 0 to %u", text, max);
    *out = (unsigned)number;
    return OK;
}

/* The host may have set a locale with a decimal comma. */
static status_t parse_budget(const char *text, double *out) {
    const locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    if (!plain)
        return FAIL(SYSTEM_ERROR, "out of memory");
    char *end;
    *out = strtod_l(text, &end, plain);
    freelocale(plain);
    if (end == text || *end || !isfinite(*out) || *out < 0)
        return FAIL(BAD_INPUT, "'%s' is not a relative error of 0 or more, such as 0.02", text);
    return OK;
}

/* A format that no library has would otherwise leave every weight to the runtime. */
static status_t parse_format(const char *text, const library_list_t *libraries,
                             choice_options_t *choice) {
    choice->has_format = true;
    TRY(format_parse(text, &choice->format));
    SCOPED(available_format_list_free) available_format_list_t available = {0};
    TRY(libraries_list_choices(libraries, 0, 0, choice, &available));
    for (size_t i = 0; i < available.count; i++)
        if (format_matches_name(&available.items[i].format, &choice->format))
            return OK;
    return FAIL(BAD_INPUT,
                "neither the built-in library nor OPSCOPE_KERNELS has kernels for %s; use one such "
                "as int8, int4-g32 or bf16, or make them with opscope-gen --shape NxK --format %s",
                text, text);
}

static status_t parse_patterns(const char *text, buffer_t *out) {
    buffer_append(out, text, strlen(text) + 1);
    TRY(buffer_status(out));
    for (char *comma = out->data; (comma = strchr(comma, ','));)
        *comma++ = '\0';
    return OK;
}

static status_t parse_option(const char *name, const char *text, const library_list_t *libraries,
                             options_t *out) {
    if (strcmp(name, "format") == 0)
        return parse_format(text, libraries, &out->choice);
    if (strcmp(name, "max_error") == 0) {
        out->choice.has_budget = true;
        TRY(parse_budget(text, &out->choice.budget));
        out->choice.has_activations = out->choice.budget == 0; /* which are float */
        return OK;
    }
    if (strcmp(name, "accuracy_level") == 0) {
        out->has_accuracy_level = true;
        return parse_whole_number(text, MAX_ACCURACY_LEVEL, &out->accuracy_level);
    }
    if (strcmp(name, "exclude") == 0)
        return parse_patterns(text, &out->exclude);
    if (strcmp(name, "load_threads") == 0)
        return parse_whole_number(text, MAX_LOAD_THREADS, &out->load_threads);
    return FAIL(BAD_INPUT, "there is no such option; there are format, max_error, accuracy_level, "
                           "exclude and load_threads");
}

static void release_entries(OrtKeyValuePairs **entries) {
    ort->ReleaseKeyValuePairs(*entries);
}

status_t options_read(const OrtSessionOptions *session, const char *provider_name,
                      const library_list_t *libraries, options_t *out) {
    *out = (options_t){.choice.target_prefers_int8 = true};
    HOST_TRY(CloneSessionOptions(session, &out->session));
    SCOPED(buffer_free) buffer_t prefix = {0};
    buffer_printf(&prefix, "ep.%s.", provider_name);
    TRY(buffer_status(&prefix));
    SCOPED(release_entries) OrtKeyValuePairs *entries = NULL;
    HOST_TRY(GetSessionOptionsConfigEntries(session, &entries));
    const char *const *keys, *const *values;
    size_t count;
    ort->GetKeyValuePairs(entries, &keys, &values, &count);
    for (size_t i = 0; i < count; i++) {
        if (strncasecmp(keys[i], prefix.data, prefix.size) != 0)
            continue;
        const char *name = keys[i] + prefix.size;
        TRY(with_context(name, parse_option(name, values[i], libraries, out)));
    }
    return OK;
}

void options_free(options_t *options) {
    buffer_free(&options->exclude);
    ort->ReleaseSessionOptions(options->session);
}

bool is_excluded(const options_t *options, const char *name) {
    const buffer_t *patterns = &options->exclude;
    for (size_t at = 0; *name && at < patterns->size; at += strlen(patterns->data + at) + 1)
        if (fnmatch(patterns->data + at, name, 0) == 0)
            return true;
    return false;
}

/* No call lists them, but a name cannot be added twice. */
bool is_supplied_by_caller(const options_t *options, const char *name) {
    float number = 0;
    OrtMemoryInfo *memory = NULL;
    OrtValue *value = NULL;
    OrtSessionOptions *copy = NULL;
    const bool can_add =
        from_host(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory)) == OK &&
        from_host(ort->CreateTensorWithDataAsOrtValue(memory, &number, sizeof number, NULL, 0,
                                                      ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT,
                                                      &value)) == OK &&
        from_host(ort->CloneSessionOptions(options->session, &copy)) == OK &&
        from_host(ort->AddInitializer(copy, name, value)) == OK;
    ort->ReleaseSessionOptions(copy);
    ort->ReleaseValue(value);
    ort->ReleaseMemoryInfo(memory);
    return !can_add;
}
