/* Writes the reports that were asked for. */
#include "cli/reports/files.h"

#include <errno.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "cli/reports/render.h"
#include "tuner/check/limits.h"

enum { KINDS = 3 };

typedef struct {
    struct request {
        const char *option, *name;
        renderer *render;
    } items[KINDS];
} request_list;

static request_list requests_of(const report_files *wanted) {
    return (request_list){{{"--junit", wanted->junit, render_junit},
                           {"--markdown", wanted->markdown, render_markdown},
                           {"--html", wanted->html, render_html}}};
}

/* Does what file_write will, short of replacing the file: permissions do not tell all. */
static status try_writing(const char *name) {
    struct stat found;
    if (stat(name, &found) == 0 && S_ISDIR(found.st_mode))
        return FAIL(BAD_INPUT, "%s is a folder; name a file", name);
    if (lstat(name, &found) == 0 && !S_ISREG(found.st_mode))
        return access(name, W_OK) == 0 ? OK
                                       : FAIL(BAD_INPUT, "cannot write %s: %s; name another file",
                                              name, strerror(errno));
    path trial;
    TRY(path_printf(&trial, "%s.trial-of-a-report-XXXXXX", name)); /* as long as file_write's */
    const int descriptor = mkstemp(trial.text);
    if (descriptor < 0)
        return FAIL(BAD_INPUT, "cannot write %s: %s; name a file in a folder that you can write to",
                    name, strerror(errno));
    close(descriptor);
    unlink(trial.text);
    return OK;
}

/* One spelling for each file, whether or not it exists yet. */
static status resolve(const char *name, path *out) {
    if (realpath(name, out->text))
        return OK;
    path copy, folder;
    TRY(path_printf(&copy, "%s", name));
    const char *slash = strrchr(name, '/');
    return realpath(dirname(copy.text), folder.text)
               ? path_printf(out, "%s/%s", folder.text, slash ? slash + 1 : name)
               : path_printf(out, "%s", name);
}

static status require_apart(const path *report, const char *const *inputs, size_t input_count,
                            const char *bundle) {
    path other;
    for (size_t i = 0; i < input_count; i++)
        if (inputs[i] && resolve(inputs[i], &other) == OK && strcmp(other.text, report->text) == 0)
            return FAIL(BAD_INPUT, "the run reads %s; name another file", inputs[i]);
    if (resolve(bundle, &other) == OK &&
        strncmp(report->text, other.text, strlen(other.text)) == 0 &&
        strchr("/", report->text[strlen(other.text)]))
        return FAIL(BAD_INPUT, "%s may hold only the bundle; name a file outside it", bundle);
    return OK;
}

status report_files_check(const report_files *wanted, const char *const *inputs, size_t input_count,
                          const char *bundle) {
    const request_list all = requests_of(wanted);
    path places[KINDS] = {0};
    for (size_t i = 0; i < KINDS; i++) {
        const struct request *each = &all.items[i];
        if (!each->name)
            continue;
        TRY(about(each->option, try_writing(each->name)));
        TRY(about(each->option, resolve(each->name, &places[i])));
        TRY(about(each->option, require_apart(&places[i], inputs, input_count, bundle)));
        for (size_t j = 0; j < i; j++)
            if (strcmp(places[i].text, places[j].text) == 0)
                return FAIL(BAD_INPUT, "%s and %s both name %s; give each a file of its own",
                            all.items[j].option, each->option, each->name);
    }
    return OK;
}

/* The roofline's roof, if a CPU's kernels were timed. The page is worth having without it. */
static void add_limits(const facts *run, json_t *report) {
    double threads = 0;
    for (size_t i = 0; i < run->winner_count; i++) {
        const json_t *kernel = run->winners[i].kernel;
        if (json_has_text(kernel, "target", "cpu") && was_timed(kernel))
            threads = json_number_of(kernel, "threads");
    }
    if (!(threads >= 1) || json_object_get(report, "limits"))
        return;
    json_t *limits;
    if (limits_measure((size_t)threads, &limits) == OK)
        json_object_set_new(report, "limits", limits);
    else
        log_warning("the roofline has no roof: %s", failure_message());
}

static status write_file(const struct request *file, const facts *run) {
    SCOPED(buffer_free) buffer text = {0};
    file->render(run, &text);
    TRY(buffer_status(&text));
    return file_write(file->name, text.data, text.size);
}

status report_files_write(const report_files *wanted, json_t *report) {
    if (!wanted->junit && !wanted->markdown && !wanted->html)
        return OK;
    SCOPED(facts_free) facts run = {0};
    TRY(facts_gather(report, &run));
    if (wanted->html)
        add_limits(&run, report);
    const request_list all = requests_of(wanted);
    status outcome = OK;
    for (const struct request *each = all.items; each < all.items + KINDS; each++) {
        const status written = each->name ? write_file(each, &run) : OK;
        if (written != OK) /* which is no reason to go without the others */
            outcome = written;
    }
    return outcome;
}
