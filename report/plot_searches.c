/* Plots each candidate's time relative to its search's winner, with a row for each batch size. */
#include <math.h>
#include <string.h>

#include "report/escape.h"
#include "report/plot.h"
#include "report/sections.h"
#include "report/totals.h"

enum { MAX_PLOTS = 32, MAX_MARKS = 500 /* in a row */ };

typedef enum { OTHER, REJECTED, UNTUNED, WINNER, ROLE_COUNT } role_t; /* in the order of drawing */

static const struct {
    const char *name;
    marker_t marker;
} roles[ROLE_COUNT] = {{"candidate", {DOT, "faint"}},
                       {"rejected", {CROSS, "rejected"}},
                       {"untuned", {SQUARE, "c1"}},
                       {"winner", {DIAMOND, "c0"}}};

static role_t role_of(const json_t *search, const json_t *trial) {
    if (*json_text_of(trial, "rejected"))
        return REJECTED;
    if (json_has_text(trial, "kernel", json_text_of(search, "kernel")))
        return WINNER;
    return json_has_text(trial, "kernel", "untuned") ? UNTUNED : OTHER;
}

static double time_of(const json_t *trial) {
    return json_number_of(trial, "microseconds");
}

static double winning_time(const json_t *search) {
    size_t i;
    const json_t *trial;
    json_array_foreach(json_object_get(search, "candidates"), i, trial) {
        if (role_of(search, trial) == WINNER)
            return time_of(trial);
    }
    return NAN;
}

/* Marks are spread over their row's height, so that those with similar times stay apart. */
static void mark_row(const json_t *search, double middle, plot_t *plot) {
    static const double golden_ratio = 0.618034, spread = 0.64;
    const json_t *trials = json_object_get(search, "candidates");
    const double best = winning_time(search);
    for (role_t role = 0; role < ROLE_COUNT; role++) {
        for (size_t i = 0, marks = 0; i < json_array_size(trials) && marks < MAX_MARKS; i++) {
            const json_t *trial = json_array_get(trials, i);
            const double ratio = role == REJECTED ? 0 : time_of(trial) / best;
            if (role_of(search, trial) != role || isnan(ratio))
                continue;
            const double shift = fmod(0.5 + golden_ratio * (double)marks++, 1) - 0.5;
            const plot_point_t point = {plot_x(plot, ratio),
                                        middle + shift * spread * 100 / (double)plot->rows};
            const char *name = json_text_of(trial, "kernel");
            if (role == REJECTED)
                plot_mark(plot, point, roles[role].marker, "%s: rejected: %.*s", name,
                          MAX_CELL_LENGTH, json_text_of(trial, "rejected"));
            else
                plot_mark(plot, point, roles[role].marker, "%s: %s, %.2fx (%s)", name,
                          time_text(time_of(trial)).text, ratio, roles[role].name);
        }
    }
}

static void draw(const json_t *searches, document_t *page) {
    plot_t plot = {page->out, .x = {"Time relative to the winner", "x", .base = 2}};
    size_t i, j, row = 0;
    const json_t *search, *trial;
    json_array_foreach(searches, i, search) {
        const double best = winning_time(search);
        if (!(best > 0))
            continue;
        plot.rows++;
        json_array_foreach(json_object_get(search, "candidates"), j, trial) {
            axis_include(&plot.x, time_of(trial) / best);
            if (role_of(search, trial) == REJECTED)
                plot.x.band = "rejected";
        }
    }
    if (!plot.rows) {
        document_paragraph(page, "No candidate was timed, so there is nothing to plot.");
        return;
    }
    plot_begin(&plot, "search", "Each candidate's time relative to the winner");
    json_array_foreach(searches, i, search) {
        const double best = winning_time(search);
        short_name_t batch = {0};
        name_append(&batch, "M = %.0f", json_number_of(search, "batch"));
        if (best > 0)
            mark_row(search, plot_row(&plot, row++, batch.text, time_text(best).text), &plot);
    }
    plot_begin_legend(&plot);
    for (size_t role = ROLE_COUNT; role--;)
        if (role != REJECTED || plot.x.band)
            plot_legend_entry(&plot, roles[role].marker, roles[role].name);
    plot_end(&plot);
}

static int compare_times(const void *a, const void *b) {
    const json_t *left = *(const json_t *const *)a, *right = *(const json_t *const *)b;
    const double first = fmin(time_of(left), INFINITY), second = fmin(time_of(right), INFINITY);
    if (first != second)
        return first < second ? -1 : 1;
    return strcmp(json_text_of(left, "kernel"), json_text_of(right, "kernel"));
}

/* Adds its candidates to the open table, fastest first. */
static status_t list_search(const json_t *search, document_t *page) {
    const json_t *trials = json_object_get(search, "candidates");
    const size_t count = json_array_size(trials);
    AUTO_FREE const json_t **sorted = NULL;
    TRY(ALLOCATE(sorted, count)); /* NOLINT(bugprone-sizeof-expression) */
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(trials, i);
    qsort(sorted, count, sizeof(const json_t *), compare_times);
    const double best = winning_time(search);
    for (size_t i = 0; i < count; i++) {
        const role_t role = role_of(search, sorted[i]);
        short_name_t outcome = {0};
        if (role == REJECTED)
            name_append(&outcome, "rejected: %s", json_text_of(sorted[i], "rejected"));
        table_row(page, TEXTS(number_text(json_number_of(search, "batch"), 0, "").text,
                              json_text_of(sorted[i], "kernel"), time_text(time_of(sorted[i])).text,
                              number_text(time_of(sorted[i]) / best, 2, "x").text,
                              role == WINNER ? "winner" : outcome.text));
    }
    return OK;
}

static void list_candidates(const json_t *searches, document_t *page) {
    size_t i, count = 0;
    const json_t *search;
    json_array_foreach(searches, i, search) {
        count += json_array_size(json_object_get(search, "candidates"));
    }
    fold_begin(page, "Candidates (%zu)", count);
    table_begin(page, TEXTS(">M", "`Kernel", ">Time", ">vs winner", "Outcome"));
    json_array_foreach(searches, i, search) {
        page->out->failed |= list_search(search, page) != OK;
    }
    table_end(page);
    fold_end(page);
}

/* Arrays of the searches that differ only in their batch size, under their titles. */
static json_t *group_searches(const json_t *searches) {
    json_t *groups = json_object(), *search;
    size_t i;
    json_array_foreach(searches, i, search) {
        short_name_t title = shape_text(search);
        name_append(&title, " %s · %s activations · %s", json_text_of(search, "storage"),
                    json_text_of(search, "activations"), target_and_arch_text(search).text);
        if (!json_object_get(groups, title.text))
            json_object_set_new_nocheck(groups, title.text, json_array());
        json_array_append(json_object_get(groups, title.text), search);
    }
    return groups;
}

static bool ran_on_software(const report_view_t *view, const json_t *search) {
    for (size_t i = 0; i < view->kernel_group_count; i++)
        if (json_has_text(view->kernel_groups[i].kernel, "target", json_text_of(search, "target")))
            return ran_on_software_driver(view->kernel_groups[i].kernel);
    return false;
}

void plot_searches(const report_view_t *view, document_t *page) {
    json_auto_t *groups = group_searches(json_object_get(view->report, "searches"));
    if (!json_object_size(groups))
        return;
    document_heading(page, "Searches");
    document_paragraph(page,
                       "Tensors of one shape and format share a search for each batch size. "
                       "The best kernel so far is replaced only if it is beaten by more than the "
                       "noise, so a candidate can be slightly ahead of the winner. The speed-ups "
                       "over untuned were timed separately, so they differ a little from these.");
    if (json_object_size(groups) > MAX_PLOTS)
        document_paragraph(page, "These are the first %d of %zu, which --json lists.", MAX_PLOTS,
                           json_object_size(groups));
    buffer_printf(page->out, "<div class=\"cards\">\n");
    size_t count = 0;
    const char *title;
    json_t *searches;
    json_object_foreach(groups, title, searches) {
        if (count++ == MAX_PLOTS)
            break;
        buffer_printf(page->out, "<section>\n<h3>");
        escape(title, AS_MARKUP, page->out);
        buffer_printf(page->out, "</h3>\n");
        if (ran_on_software(view, json_array_get(searches, 0)))
            document_paragraph(page,
                               "These times are a software driver's, and say nothing about a GPU.");
        draw(searches, page);
        list_candidates(searches, page);
        buffer_printf(page->out, "</section>\n");
    }
    buffer_printf(page->out, "</div>\n");
}
