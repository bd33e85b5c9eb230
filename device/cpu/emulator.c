/* Runs launches under qemu-user. */
#include "device/cpu/emulator.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/process.h"
#include "runtime/failure.h"
#include "templates/guest/request.h"

_Static_assert(sizeof(struct opscope_cpu_launch) == LAUNCH_WORDS * sizeof(uint64_t) &&
                   offsetof(struct opscope_cpu_launch, input_rows) == 9 * sizeof(uint64_t),
               "guests take a launch as words");

/* The features of each emulator's `-cpu max`, and the first version that has them. No qemu has
 * AVX-512 or AVX-VNNI. */
static const struct {
    const char *program;
    unsigned long major, minor;
    uint64_t features;
} emulators[] = {
    {"qemu-x86_64", 7, 2, OPSCOPE_CPU_X86_64 | OPSCOPE_CPU_AVX2},
    {"qemu-aarch64", 6, 1, OPSCOPE_CPU_AARCH64 | OPSCOPE_CPU_DOTPROD | OPSCOPE_CPU_I8MM}};

static status_t read_version(const path_t *program, unsigned long *major, unsigned long *minor) {
    SCOPED(buffer_free) buffer_t banner = {0};
    const status_t outcome =
        process_run((const char *[]){program->text, "--version", NULL}, NULL, &banner);
    const char *version = strstr(buffer_text(&banner), "version ");
    if (outcome != OK || !version)
        return FAIL(UNAVAILABLE, "%s does not tell its version", program->text);
    char *rest;
    *major = strtoul(version + strlen("version "), &rest, 10);
    *minor = *rest == '.' ? strtoul(rest + 1, NULL, 10) : 0;
    return OK;
}

status_t emulator_find(uint64_t features, device_t *out) {
    size_t i = 0;
    while (i < COUNT_OF(emulators) && features & ~emulators[i].features)
        i++;
    if (i == COUNT_OF(emulators))
        return FAIL(UNAVAILABLE, "qemu cannot emulate them");
    *out = (device_t){.features = emulators[i].features,
                      .is_emulated = true,
                      .timeout_seconds = 10,
                      .slowest_rate = 2e6};
    if (find_program(emulators[i].program, &out->driver) != OK)
        return FAIL(UNAVAILABLE, "%s is not on the PATH (Debian and Ubuntu: apt install qemu-user)",
                    emulators[i].program);
    unsigned long major, minor;
    TRY(read_version(&out->driver, &major, &minor));
    snprintf(out->name, sizeof out->name, "%s %lu.%lu", emulators[i].program, major, minor);
    if (major < emulators[i].major || (major == emulators[i].major && minor < emulators[i].minor))
        return FAIL(UNAVAILABLE, "%s is older than %lu.%lu", out->name, emulators[i].major,
                    emulators[i].minor);
    return OK;
}

typedef struct {
    uintptr_t start; /* on the host */
    guest_pages pages;
} region_t;

typedef struct {
    path_t program;
    memory_file_t memory;
    size_t end; /* of `memory`; freed regions become holes */
    size_t region_count;
    region_t regions[16]; /* a call's buffers, and a few sets of weights */
} emulator_t;

status_t emulator_share(const device_context_t *device_context, void *pages, size_t size,
                        bool is_writable) {
    emulator_t *emulator = device_context->session.state;
    const int file = emulator->memory.descriptor;
    if (emulator->region_count == COUNT_OF(emulator->regions))
        return FAIL(SYSTEM_ERROR, "the emulator has too many buffers");
    if (ftruncate(file, (off_t)(emulator->end + size)) != 0 ||
        mmap(pages, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file,
             (off_t)emulator->end) == MAP_FAILED)
        return FAIL(SYSTEM_ERROR, "cannot share %zu bytes: %s", size, strerror(errno));
    emulator->regions[emulator->region_count++] =
        (region_t){(uintptr_t)pages, {emulator->end, size, is_writable}};
    emulator->end += size;
    return OK;
}

static region_t *region_at(emulator_t *emulator, uintptr_t address) {
    for (region_t *region = emulator->regions; region < emulator->regions + emulator->region_count;
         region++)
        if (address - region->start < region->pages.size)
            return region;
    return NULL;
}

void emulator_unshare(const device_context_t *device_context, const void *pages) {
    emulator_t *emulator = device_context->session.state;
    region_t *region = region_at(emulator, (uintptr_t)pages);
    if (!region)
        return;
    fallocate(emulator->memory.descriptor, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              (off_t)region->pages.offset, (off_t)region->pages.size);
    *region = emulator->regions[--emulator->region_count];
}

typedef struct {
    memory_file_t program;
    helper_process_t child;
} running_guest_t;

static status_t start_guest(const emulator_t *emulator, const opscope_module *module,
                            running_guest_t *out) {
    _Static_assert(GUEST_CHANNEL == STDIN_FILENO && GUEST_MEMORY == STDOUT_FILENO,
                   "those are a helper process's streams");
    TRY(memory_file_create(module->binary, module->binary_size, &out->program));
    const char *const arguments[] = {emulator->program.text, "-cpu", "max", out->program.name,
                                     NULL};
    return helper_process_start(arguments, SOCK_SEQPACKET, emulator->memory.descriptor,
                                &out->child);
}

static opscope_status load_kernels(opscope_op *op) {
    running_guest_t *guest = calloc(1, sizeof *guest);
    op->kernels = guest;
    if (!guest)
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "out of memory");
    if (start_guest(op->session->state, op->plans[0]->steps[0]->module, guest) != OK)
        return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "%s", failure_message());
    return OPSCOPE_OK;
}

static void unload_kernels(opscope_op *op) {
    running_guest_t *guest = op->kernels;
    helper_process_stop(&guest->child);
    memory_file_close(&guest->program);
    free(guest);
}

static opscope_status launch(const opscope_op *op, const opscope_grid *grid,
                             const opscope_args *args) {
    (void)args;
    enum { MAX_CHUNKS = 48 };
    guest_request request = {
        .step = (int64_t)grid->step,
        .tasks = (int64_t)grid->tasks,
        .chunks = op->splits_any_work ? (int64_t)min_size(grid->tasks, MAX_CHUNKS) : 1};
    memcpy(request.launch, &grid->launch, sizeof request.launch);
    for (size_t i = 0; i < LAUNCH_ADDRESSES; i++) {
        uint64_t *address = &request.launch[address_words[i]];
        const region_t *region = region_at(op->session->state, *address);
        if (!region && *address)
            return OPSCOPE_FAIL(OPSCOPE_INVALID_ARGUMENT, "a buffer is not the emulator's");
        if (!region)
            continue;
        *address -= region->start;
        request.pages[i] = region->pages;
    }
    helper_process_t *guest = &((running_guest_t *)op->kernels)->child;
    char done;
    if (guest->pid && send(guest->channel, &request, sizeof request, MSG_NOSIGNAL) > 0 &&
        read_fully(guest->channel, &done, 1))
        return OPSCOPE_OK;
    const int wait_status = helper_process_stop(guest);
    return OPSCOPE_FAIL(OPSCOPE_SYSTEM_ERROR, "it crashed under the emulator (%s)",
                        WIFSIGNALED(wait_status) ? strsignal(WTERMSIG(wait_status))
                                                 : "which exited");
}

static void close_emulator(opscope_session *session) {
    memory_file_close(&((emulator_t *)session->state)->memory);
    free(session->state);
}

static opscope_status check_plan(const opscope_session *session, const opscope_plan *plan) {
    return opscope_cpu_executor.check_plan(session, plan);
}

status_t emulator_open(device_context_t *device_context) {
    static const opscope_executor executor = {.check_plan = check_plan,
                                              .launch = launch,
                                              .close = close_emulator,
                                              .load_kernels = load_kernels,
                                              .unload_kernels = unload_kernels};
    emulator_t *emulator;
    TRY(ALLOCATE(emulator, 1));
    emulator->program = device_context->device.driver;
    device_context->session = (opscope_session){&executor, device_context->device.features,
                                                .threads = 1, .state = emulator};
    return memory_file_create(NULL, 0, &emulator->memory);
}
