/* Finds the host's ggml, and checks that it is the one whose headers the plug-in was built with. */
#include "integrations/ggml/host.h"

#include <dlfcn.h>
#include <stdarg.h>

#define EXTRA_BUFFER_TYPES_SYMBOL "_Z39ggml_backend_cpu_get_extra_buffer_typesv"
#define REMEDY "build it again from this program's source"

host_t host;

/* llama.cpp's tools hide ggml's log unless they are made verbose, and llama-bench hides its errors
 * too. So lines go to standard error, unless the user asks for that log. */
void say(const char *format, ...) {
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    const char *log = getenv("OPSCOPE_LOG");
    if (log && strcmp(log, "host") == 0 && host.ggml_log_internal)
        host.ggml_log_internal(GGML_LOG_LEVEL_INFO, "opscope: %s\n", line);
    else
        fprintf(stderr, "opscope: %s\n", line);
}

/* These handles are never closed, since the plug-in outlives any use of them. */
static void *library_at(const void *address) {
    Dl_info info;
    return address && dladdr(address, &info) ? dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD)
                                             : NULL;
}

#define LOOK_UP(library, name) ((library) ? (__typeof__(name) *)dlsym(library, #name) : NULL)

/* A CPU back end that is linked in is asked directly, since the registry would start every GPU. */
static ggml_backend_reg_t cpu_known_to(void *library, bool may_use_registry) {
    __typeof__(ggml_backend_cpu_reg) *linked = LOOK_UP(library, ggml_backend_cpu_reg);
    __typeof__(ggml_backend_reg_by_name) *by_name = LOOK_UP(library, ggml_backend_reg_by_name);
    if (linked)
        return linked();
    return by_name && may_use_registry ? by_name("CPU") : NULL;
}

ggml_backend_reg_t host_find_cpu(const void *caller) {
    void *const libraries[] = {library_at(caller), dlopen(NULL, RTLD_LAZY),
                               dlopen(GGML_SOURCE_SONAME, RTLD_LAZY | RTLD_NOLOAD)};
    ggml_backend_reg_t cpu = NULL;
    for (size_t i = 0; !cpu && i < sizeof libraries / sizeof *libraries; i++)
        cpu = cpu_known_to(libraries[i], caller != NULL);
    return cpu;
}

/* Git abbreviates to different lengths, and ggml may add "-dirty". */
static bool is_same_commit(const char *commit) {
    const size_t length = MIN(strcspn(commit, "-"), strlen(GGML_SOURCE_COMMIT));
    return strncmp(commit, GGML_SOURCE_COMMIT, length) == 0;
}

/* A build from an archive knows no commit. */
static bool check_version(void *library) {
    __typeof__(ggml_version) *get_version = LOOK_UP(library, ggml_version);
    __typeof__(ggml_commit) *get_commit = LOOK_UP(library, ggml_commit);
    const char *version = get_version ? get_version() : "of no known version";
    const char *commit = get_commit ? get_commit() : "unknown";
    if (strcspn(version, "-") == strlen(GGML_SOURCE_VERSION) &&
        strncmp(version, GGML_SOURCE_VERSION, strlen(GGML_SOURCE_VERSION)) == 0 &&
        (strcmp(commit, "unknown") == 0 || is_same_commit(commit)))
        return true;
    say("not in use: the plug-in was built for ggml " GGML_SOURCE_VERSION
        " (commit " GGML_SOURCE_COMMIT "), and this is ggml %s (commit %s); " REMEDY,
        version, commit);
    return false;
}

static bool look_up_functions(void *library) {
    const char *missing = NULL;
#define FIND(name)                             \
    if (!(host.name = LOOK_UP(library, name))) \
        missing = #name;
    HOST_FUNCTIONS(FIND)
#undef FIND
    if (!(host.extra_buffer_types = dlsym(library, EXTRA_BUFFER_TYPES_SYMBOL)))
        missing = "ggml_backend_cpu_get_extra_buffer_types";
    if (missing)
        say("not in use: this ggml does not export %s, which the plug-in needs", missing);
    return !missing;
}

/* ggml's structs and enumerations change between versions that have one number. Its accessors show
 * where it expects their last members; a larger struct reads the zeros that follow. */
static bool check_layouts(void) {
    static struct ggml_tensor tensors[2];
    static struct ggml_backend_reg reg;
    static struct ggml_backend_device devices[2] = {{.reg = &reg}};
    static struct ggml_backend_buffer_type types[2] = {{.device = devices}};
    static struct ggml_backend_buffer buffers[2] = {{.buft = types}};
    if (host.ggml_get_name(tensors) == tensors->name &&
        host.ggml_backend_dev_backend_reg(devices) == &reg &&
        host.ggml_backend_buft_get_device(types) == devices &&
        host.ggml_backend_buffer_get_type(buffers) == types &&
        strcmp(host.ggml_op_name(GGML_OP_MUL_MAT_ID), "MUL_MAT_ID") == 0 &&
        strcmp(host.ggml_op_name(GGML_OP_TRANSPOSE), "TRANSPOSE") == 0)
        return true;
    say("not in use: this ggml's structures differ from those of the ggml " GGML_SOURCE_VERSION
        " that the plug-in was built for; " REMEDY);
    return false;
}

bool host_connect(ggml_backend_reg_t cpu) {
    void *library = library_at(cpu);
    return check_version(library) && look_up_functions(library) && check_layouts();
}
