/* A handler for the signals that can be caught, and a waiting child for those that cannot. */
#include "base/cleanup.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "base/process.h"

static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP};

static pid_t own_process;
static atomic_int holders;
static atomic_bool is_ending;

/* Changed only by the main thread, while it holds interruptions. */
static struct {
    cleanup_action_t *action;
    const void *context;
    pid_t heir;   /* not positive if none could be started */
    int lifeline; /* a pipe, which the heir sees close */
} arranged;

static void perform(void) {
    if (!arranged.action)
        return;
    const bool has_finished = arranged.action(arranged.context);
    arranged.action = NULL;
    if (!has_finished || arranged.heir <= 0)
        return;
    kill(arranged.heir, SIGKILL);
    process_wait(arranged.heir);
    close(arranged.lifeline);
}

/* It is the main thread that must stop here. Ctrl-C ends the children too, and left running, that
 * thread would blame their kernels. */
static void on_interruption(int number) {
    const bool is_own = getpid() == own_process; /* a child has this handler until it execs */
    if (is_own && gettid() != own_process) {
        const int error = errno;
        tgkill(own_process, own_process, number);
        errno = error;
        return;
    }
    if (is_own) {
        is_ending = true;
        while (holders)
            nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
        perform();
    }
    signal(number, SIG_DFL);
    raise(number);
}

static sigset_t interruption_set(void) {
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT_OF(interruptions); i++)
        sigaddset(&set, interruptions[i]);
    return set;
}

static void catch_interruptions(void) {
    own_process = getpid();
    const struct sigaction ours = {
        .sa_handler = on_interruption, .sa_mask = interruption_set(), .sa_flags = SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(interruptions); i++) {
        struct sigaction present; /* nohup, for one, has set it aside */
        if (sigaction(interruptions[i], NULL, &present) == 0 && present.sa_handler == SIG_DFL)
            sigaction(interruptions[i], &ours, NULL);
    }
}

sigset_t interrupts_block(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, catch_interruptions);
    const sigset_t set = interruption_set();
    sigset_t before;
    pthread_sigmask(SIG_BLOCK, &set, &before);
    holders++;
    if (is_ending) {
        holders--;
        for (;;)
            pause();
    }
    return before;
}

void interrupts_unblock(const sigset_t *held) {
    holders--;
    pthread_sigmask(SIG_SETMASK, held, NULL);
}

/* The heir keeps the standard streams, so whoever reads them to their end finds its work done. */
static _Noreturn void outlive_parent(const int ends[2]) {
    prctl(PR_SET_NAME, "opscope-cleanup"); /* out of killall's way */
    close(ends[1]);
    char nothing;
    if (TEMP_FAILURE_RETRY(read(ends[0], &nothing, 1)) == 0)
        arranged.action(arranged.context);
    _exit(0);
}

static void start_heir(void) {
    int ends[2];
    arranged.heir = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    arranged.heir = _Fork();
    if (arranged.heir == 0)
        outlive_parent(ends);
    close(ends[0]);
    arranged.lifeline = ends[1];
    if (arranged.heir > 0)
        setpgid(arranged.heir, arranged.heir); /* to survive a signal to the whole group */
    else
        close(ends[1]);
}

void cleanup_register(cleanup_action_t *action, const void *context) {
    SCOPED(interrupts_unblock) const sigset_t held = interrupts_block();
    arranged.action = action;
    arranged.context = context;
    start_heir();
}

void cleanup_run(void) {
    SCOPED(interrupts_unblock) const sigset_t held = interrupts_block();
    perform();
}
