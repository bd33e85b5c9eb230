/* Staging folders, and their removal when a signal ends the run. */
#include "cache/staging.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Deleting a tree is not safe in a signal handler, so the handler wakes a thread that does it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const staging *active;
static sem_t interrupted;
static volatile sig_atomic_t caught;

static void on_signal(int number) {
    caught = number;
    sem_post(&interrupted);
}

static void *clean_up_and_die(void *unused) {
    while (sem_wait(&interrupted) != 0)
        continue;
    pthread_mutex_lock(&lock);
    if (active)
        folder_remove(active->folder.text);
    signal(caught, SIG_DFL);
    raise(caught);
    return unused;
}

static void watch_signals(void) {
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP};
    pthread_t watcher;
    if (sem_init(&interrupted, 0, 0) != 0 ||
        pthread_create(&watcher, NULL, clean_up_and_die, NULL) != 0)
        return;
    pthread_detach(watcher);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (signal(numbers[i], on_signal) == SIG_IGN) /* as under nohup */
            signal(numbers[i], SIG_IGN);
}

static status create_folder(staging *out) {
    path parent = out->destination, folder;
    const char *parent_name = dirname(parent.text);
    TRY(folder_create(parent_name, 0777));
    /* A leading "./" keeps a name from being taken for an option by the linker. */
    TRY(path_printf(&folder, "%s%s/.opscope-partial-XXXXXX", *parent_name == '/' ? "" : "./",
                    parent_name));
    if (!mkdtemp(folder.text))
        return FAIL(SYSTEM_ERROR, "cannot write in %s: %s", parent_name, strerror(errno));
    const mode_t mask = umask(0);
    umask(mask);
    chmod(folder.text, 0777 & ~mask);
    out->folder = folder;
    active = out;
    return OK;
}

status staging_begin(const char *destination, staging *out) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_signals);
    *out = (staging){0};
    /* Through a link, it is the folder that is replaced and not the link. */
    if (!realpath(destination, out->destination.text))
        TRY(path_printf(&out->destination, "%s", destination));
    pthread_mutex_lock(&lock);
    const status outcome = create_folder(out);
    pthread_mutex_unlock(&lock);
    return outcome;
}

static status write_within(const staging *stage, const char *name, const void *bytes, size_t size) {
    path file;
    TRY(path_printf(&file, "%s/%s", stage->folder.text, name));
    path parent = file;
    TRY(folder_create(dirname(parent.text), 0777));
    return file_write(file.text, bytes, size);
}

status staging_write(const staging *stage, const char *name, const void *bytes, size_t size) {
    pthread_mutex_lock(&lock);
    const status outcome = write_within(stage, name, bytes, size);
    pthread_mutex_unlock(&lock);
    return outcome;
}

/* Leaves whatever is replaced under the staging folder's name. */
static bool swap_in(const staging *stage) {
    const char *from = stage->folder.text, *to = stage->destination.text;
    if (rename(from, to) == 0 || renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_EXCHANGE) == 0)
        return true;
    /* Network file systems cannot exchange. */
    path aside;
    if (path_printf(&aside, "%s.old", from) != OK || rename(to, aside.text) != 0)
        return false;
    const bool moved = rename(from, to) == 0;
    const int error = errno;
    rename(aside.text, moved ? from : to);
    errno = error;
    return moved;
}

status staging_publish(staging *stage) {
    pthread_mutex_lock(&lock);
    const status outcome = swap_in(stage) ? OK
                                          : FAIL(SYSTEM_ERROR, "cannot replace %s: %s",
                                                 stage->destination.text, strerror(errno));
    pthread_mutex_unlock(&lock);
    staging_discard(stage);
    return outcome;
}

void staging_discard(staging *stage) {
    pthread_mutex_lock(&lock);
    if (stage->folder.text[0])
        folder_remove(stage->folder.text);
    stage->folder.text[0] = '\0';
    active = NULL;
    pthread_mutex_unlock(&lock);
}
