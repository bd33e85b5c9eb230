/* Error against bits per weight: each tensor's format, among the nominees that it beat. */
#include <math.h>

#include "report/plot.h"
#include "report/sections.h"

enum { MAX_WITH_NOMINEES = 100, MAX_NOMINEES = 64 /* of one tensor */ };

static const marker_t measured = {DOT, "faint"}, estimated = {DOT, "faint hollow"};

typedef struct {
    const json_t *tensor, *nominee; /* the second is NULL for the tensor's own format */
    double bits, error;
} point_t;

typedef void point_visitor_t(const point_t *each, plot_t *chart, void *context);

static void visit_if_known(point_t each, point_visitor_t *visit, plot_t *chart, void *context) {
    if (each.bits > 0 && each.error >= 0)
        visit(&each, chart, context);
}

static void visit_chosen(const report_view_t *run, size_t most, point_visitor_t *visit,
                         plot_t *chart, void *context) {
    for (size_t i = 0; i < min_size(run->tensor_count, most); i++) {
        const json_t *tensor = run->tensors[i];
        visit_if_known((point_t){tensor, NULL, json_number_of(tensor, "bits_per_weight"),
                                 budgeted_error_of(tensor)},
                       visit, chart, context);
    }
}

static void visit_losers(const report_view_t *run, point_visitor_t *visit, plot_t *chart) {
    for (size_t i = 0; i < min_size(run->tensor_count, MAX_WITH_NOMINEES); i++) {
        const json_t *nominees = json_object_get(run->tensors[i], "nominees");
        for (size_t j = 0; j < min_size(json_array_size(nominees), MAX_NOMINEES); j++) {
            const json_t *each = json_array_get(nominees, j);
            if (!json_has_text(each, "outcome", "chosen"))
                visit_if_known((point_t){run->tensors[i], each,
                                         json_number_of(each, "bits_per_weight"),
                                         json_number_of(each, "error")},
                               visit, chart, NULL);
        }
    }
}

static const char *format_of(const point_t *each) {
    return json_text_of(each->nominee ? each->nominee : each->tensor, "format");
}

static bool is_estimated(const json_t *nominee) {
    return json_is_true(json_object_get(nominee, "estimated"));
}

static void cover(const point_t *each, plot_t *chart, void *context) {
    (void)context;
    axis_cover(&chart->x, each->bits);
    axis_cover(&chart->y, each->error);
    if (each->error == 0)
        chart->y.band = "exact";
}

static void mark(const point_t *each, plot_t *chart, void *formats) {
    const marker_t loser = is_estimated(each->nominee) ? estimated : measured;
    plot_mark(chart, plot_point(chart, each->bits, each->error),
              each->nominee ? loser : series_marker(formats, format_of(each), false),
              "%.*s: %s, %.2f bits, error %s (%s)", MAX_CELL_LENGTH,
              json_text_of(each->tensor, "name"), format_of(each), each->bits,
              error_text(each->error).text,
              each->nominee ? json_text_of(each->nominee, "outcome") : "chosen");
}

static bool is_bettered(const point_t *subject) {
    size_t i;
    const json_t *other;
    json_array_foreach(json_object_get(subject->tensor, "nominees"), i, other) {
        if (json_number_of(other, "bits_per_weight") <= subject->bits &&
            json_number_of(other, "error") < subject->error)
            return true;
    }
    return false;
}

/* Only the best for each size, which have empty space below them and to their left. */
static void label(const point_t *each, plot_t *chart, void *context) {
    (void)context;
    if (!each->nominee || !is_bettered(each))
        plot_label(chart, plot_point(chart, each->bits, each->error), format_of(each));
}

static void draw(const report_view_t *run, document_t *page) {
    plot_t chart = {page->out, .x = {"Bits per weight", .base = 2},
                    .y = {"Relative error", .base = 10}};
    series_t formats = {0};
    visit_losers(run, cover, &chart);
    visit_chosen(run, page->max_rows, cover, &chart, NULL);
    plot_begin(&chart, "errors", "Error against bits per weight");
    visit_losers(run, mark, &chart);
    visit_chosen(run, page->max_rows, mark, &chart, &formats);
    if (run->tensor_count == 1) {
        visit_chosen(run, 1, label, &chart, NULL);
        visit_losers(run, label, &chart);
    }
    plot_begin_legend(&chart);
    plot_series_legend(&chart, &formats);
    plot_legend_entry(&chart, measured, "candidate");
    plot_legend_entry(&chart, estimated, "candidate, estimated on a sample of rows");
    plot_end(&chart);
}

static void list_nominees(const json_t *tensor, document_t *page) {
    const json_t *nominees = json_object_get(tensor, "nominees"), *each;
    if (!json_array_size(nominees))
        return;
    fold_begin(page, "Candidate formats for %.*s", MAX_CELL_LENGTH, json_text_of(tensor, "name"));
    table_begin(page, TEXTS("`Format", ">Bits", ">Error", "Measured on", "Outcome"));
    size_t i;
    json_array_foreach(nominees, i, each) {
        const double error = json_number_of(each, "error");
        const char *rows = is_estimated(each) ? "a sample" : "all rows";
        table_row(page, TEXTS(json_text_of(each, "format"),
                              number_text(json_number_of(each, "bits_per_weight"), 2, "").text,
                              error_text(error).text, isnan(error) ? "" : rows,
                              json_text_of(each, "outcome")));
    }
    table_end(page);
    if (*json_text_of(tensor, "advice"))
        document_paragraph(page, "A larger --max-error would allow %s.",
                           json_text_of(tensor, "advice"));
    fold_end(page);
}

void plot_errors(const report_view_t *run, document_t *page) {
    if (!run->tensor_count)
        return;
    document_heading(page, "Error against size");
    document_paragraph(page,
                       "The chosen formats are in colour, and those that lost are grey. The "
                       "error is the one that --max-error bounds: that of the weights, or with "
                       "calibration data that of the output.");
    if (run->tensor_count > page->max_rows)
        document_paragraph(page, "Only the %zu tensors with the largest errors are plotted.",
                           page->max_rows);
    if (run->tensor_count > MAX_WITH_NOMINEES)
        document_paragraph(page, "Candidates are given for the %d tensors with the largest errors.",
                           MAX_WITH_NOMINEES);
    draw(run, page);
    const size_t listed = min_size(run->tensor_count, MAX_WITH_NOMINEES);
    if (listed > 1)
        fold_begin(page, "Each tensor's candidate formats (%zu)", listed);
    for (size_t i = 0; i < listed; i++)
        list_nominees(run->tensors[i], page);
    if (listed > 1)
        fold_end(page);
}
