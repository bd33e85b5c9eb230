/* The program that runs a plan's objects under qemu-user. It needs no C library, so none has to be
 * installed for its family. request.h and the plan's `steps` come before it. */

#if defined(__x86_64__)
enum { READ = 0, WRITE = 1, MAP = 9, UNMAP = 11, EXIT = 231 };
#define START __attribute__((force_align_arg_pointer))

static long system_call(long number, long a, long b, long c, long d, long e, long f) {
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}
#else
enum { READ = 63, WRITE = 64, MAP = 222, UNMAP = 215, EXIT = 94 };
#define START

static long system_call(long number, long a, long b, long c, long d, long e, long f) {
    register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
    register long x5 __asm__("x5") = f;
    __asm__ volatile("svc 0"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5)
                     : "memory");
    return x0;
}
#endif

enum { READABLE = 1, WRITABLE = 2, SHARED = 1, PRIVATE = 2, FIXED = 0x10, ANONYMOUS = 0x20 };
enum { GUARD_BYTES = 1 << 16 }; /* the largest page */

static void require(int condition) {
    if (!condition)
        system_call(EXIT, 1, 0, 0, 0, 0, 0);
}

/* Between inaccessible pages, as on the host. */
static long map_guarded(const guest_pages *pages) {
    const long size = (long)pages->size;
    const long room = system_call(MAP, 0, size + 2 * GUARD_BYTES, 0, PRIVATE | ANONYMOUS, -1, 0);
    const long access = READABLE | (pages->is_writable ? WRITABLE : 0), start = room + GUARD_BYTES;
    require(room > 0 && system_call(MAP, start, size, access, SHARED | FIXED, GUEST_MEMORY,
                                    (long)pages->offset) == start);
    return start;
}

static void run_launch(guest_request *request) {
    long starts[LAUNCH_ADDRESSES];
    for (int i = 0; i < LAUNCH_ADDRESSES; i++) {
        starts[i] = request->pages[i].size ? map_guarded(&request->pages[i]) : 0;
        request->launch[address_words[i]] += (uint64_t)starts[i];
    }
    for (int64_t chunk = request->chunks; chunk > 0; chunk--)
        steps[request->step](request->launch, request->tasks * (chunk - 1) / request->chunks,
                             request->tasks * chunk / request->chunks);
    for (int i = 0; i < LAUNCH_ADDRESSES; i++)
        if (starts[i])
            system_call(UNMAP, starts[i] - GUARD_BYTES,
                        (long)request->pages[i].size + 2 * GUARD_BYTES, 0, 0, 0, 0);
}

START void _start(void) {
    for (guest_request request;;) {
        require(system_call(READ, GUEST_CHANNEL, (long)&request, sizeof request, 0, 0, 0) ==
                sizeof request);
        run_launch(&request);
        system_call(WRITE, GUEST_CHANNEL, (long)"", 1, 0, 0, 0);
    }
}
