/* Puts the simulator in exclusive-process mode, by standing in for two of its functions. A process
 * holds a lock on $EXCLUSIVE_LOG while it has a context. That file gets a line for each attempt. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

enum { DEVICE_UNAVAILABLE = 46 };

int real_retain(void **context, int device);
int real_release(int device);

static int lock, retained;

int cuDevicePrimaryCtxRetain(void **context, int device) {
    if (!retained) {
        const char *name = getenv("EXCLUSIVE_LOG");
        lock = open(name ? name : "", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
        const int is_busy = flock(lock, LOCK_EX | LOCK_NB);
        dprintf(lock, is_busy ? "refused\n" : "opened\n");
        if (is_busy) {
            close(lock);
            return DEVICE_UNAVAILABLE;
        }
    }
    retained++;
    return real_retain(context, device);
}

int cuDevicePrimaryCtxRelease_v2(int device) {
    if (--retained == 0)
        close(lock);
    return real_release(device);
}
