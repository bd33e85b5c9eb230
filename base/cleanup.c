/* A handler for the signals that can be caught, and a watchdog process for those that cannot. */
#include "base/cleanup.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "base/process.h"

static const int interrupt_signals[] = {SIGINT, SIGTERM, SIGHUP};

static pid_t main_pid;
static atomic_int blocking_threads;
static atomic_bool is_exiting;

/* Changed only by the main thread, with interrupts blocked. */
static struct {
    cleanup_action_t *action;
    const void *context;
    pid_t watchdog;    /* not positive if none could be started */
    int watchdog_pipe; /* the watchdog sees this close */
} registered;

static void run_registered_action(void) {
    if (!registered.action)
        return;
    const bool has_finished = registered.action(registered.context);
    registered.action = NULL;
    if (!has_finished || registered.watchdog <= 0)
        return;
    kill(registered.watchdog, SIGKILL);
    process_wait(registered.watchdog);
    close(registered.watchdog_pipe);
}

/* Forwards the signal to the main thread, which is the one that must stop. Ctrl-C kills the child
 * processes too, and if that thread kept running it would blame their kernels. */
static void handle_interrupt(int signal_number) {
    const bool is_main_process = getpid() == main_pid; /* a child has this handler until it execs */
    if (is_main_process && gettid() != main_pid) {
        const int error = errno;
        tgkill(main_pid, main_pid, signal_number);
        errno = error;
        return;
    }
    if (is_main_process) {
        is_exiting = true;
        while (blocking_threads)
            nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        run_registered_action();
    }
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static sigset_t interrupt_set(void) {
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(interrupt_signals); i++)
        sigaddset(&set, interrupt_signals[i]);
    return set;
}

static void install_handlers(void) {
    main_pid = getpid();
    const struct sigaction handler = {
        .sa_handler = handle_interrupt, .sa_mask = interrupt_set(), .sa_flags = SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(interrupt_signals); i++) {
        struct sigaction current; /* nohup, for example, has it ignored */
        if (sigaction(interrupt_signals[i], NULL, &current) == 0 && current.sa_handler == SIG_DFL)
            sigaction(interrupt_signals[i], &handler, NULL);
    }
}

sigset_t interrupts_block(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    const sigset_t set = interrupt_set();
    sigset_t saved_mask;
    pthread_sigmask(SIG_BLOCK, &set, &saved_mask);
    blocking_threads++;
    if (is_exiting) {
        blocking_threads--;
        for (;;)
            pause();
    }
    return saved_mask;
}

void interrupts_unblock(const sigset_t *saved_mask) {
    blocking_threads--;
    pthread_sigmask(SIG_SETMASK, saved_mask, NULL);
}

/* The watchdog keeps the standard streams open, so whoever reads them to EOF finds the cleanup
 * done. */
static _Noreturn void watchdog_main(const int pipe_ends[2]) {
    prctl(PR_SET_NAME, "opscope-cleanup"); /* so that killall misses it */
    close(pipe_ends[1]);
    char unused_byte;
    if (TEMP_FAILURE_RETRY(read(pipe_ends[0], &unused_byte, 1)) == 0)
        registered.action(registered.context);
    _exit(0);
}

static void start_watchdog(void) {
    int pipe_ends[2];
    registered.watchdog = 0;
    if (pipe2(pipe_ends, O_CLOEXEC) != 0)
        return;
    registered.watchdog = _Fork();
    if (registered.watchdog == 0)
        watchdog_main(pipe_ends);
    close(pipe_ends[0]);
    registered.watchdog_pipe = pipe_ends[1];
    if (registered.watchdog > 0)
        setpgid(registered.watchdog,
                registered.watchdog); /* to survive a signal to the whole group */
    else
        close(pipe_ends[1]);
}

void cleanup_register(cleanup_action_t *action, const void *context) {
    SCOPED(interrupts_unblock) const sigset_t saved_mask = interrupts_block();
    registered.action = action;
    registered.context = context;
    start_watchdog();
}

void cleanup_run(void) {
    SCOPED(interrupts_unblock) const sigset_t saved_mask = interrupts_block();
    run_registered_action();
}
