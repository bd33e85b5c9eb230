/* Axes, marks and legends. */
#include "report/plot.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "report/escape.h"

enum { MAX_TICKS = 8, ROW_PIXELS = 44, PLOT_PIXELS = 340, LONGEST_TOOLTIP = 1024 };
/* In percent: the room for a band, and for marks at an axis's ends. */
static const double band_size = 14, margin = 5;

void axis_cover(axis_t *subject, double value) {
    if (!(value > 0))
        return;
    subject->least = subject->most > 0 ? fmin(subject->least, value) : value;
    subject->most = fmax(subject->most, value);
}

static double exponent_of(const axis_t *scale, double value) {
    return log(value) / log(scale->base);
}

typedef struct {
    int first, last;
} exponents_t;

/* A value just past a power fits in the margin. */
static exponents_t ends_of(const axis_t *scale) {
    if (!(scale->most > 0))
        return (exponents_t){-1, 0};
    const double low = exponent_of(scale, scale->least), high = exponent_of(scale, scale->most);
    const double slack = fmax(high - low, 1) * margin / 100 / 2;
    const int first = (int)floor(low + slack), last = (int)ceil(high - slack);
    return (exponents_t){first, last > first ? last : first + 1};
}

/* In percent from the low end. The band is at that end, or at the other. */
static double along(const axis_t *scale, double value, bool has_band_first) {
    if (!(value > 0))
        return has_band_first ? band_size / 2 : 100 - band_size / 2;
    const exponents_t ends = ends_of(scale);
    const double band = scale->band ? band_size : 0;
    const double share = (exponent_of(scale, value) - ends.first) / (ends.last - ends.first);
    return (has_band_first ? band : 0) + margin + share * (100 - band - 2 * margin);
}

double plot_x(const plot_t *subject, double value) {
    return along(&subject->x, value, false);
}

plot_point_t plot_point(const plot_t *subject, double x, double y) {
    return (plot_point_t){plot_x(subject, x), 100 - along(&subject->y, y, true)};
}

void plot_line(plot_t *subject, plot_point_t from, plot_point_t to, const char *style) {
    buffer_printf(subject->out,
                  "<line class=\"%s\" x1=\"%.2f%%\" y1=\"%.2f%%\" x2=\"%.2f%%\" y2=\"%.2f%%\"/>\n",
                  style, from.x, from.y, to.x, to.y);
}

static void write_text(plot_t *subject, plot_point_t where, const char *style, const char *text) {
    buffer_printf(subject->out, "<text class=\"%s\" x=\"%.2f%%\" y=\"%.2f%%\">", style, where.x,
                  where.y);
    escape(text, AS_MARKUP, subject->out);
    buffer_printf(subject->out, "</text>\n");
}

static void draw_tick(plot_t *subject, bool is_x, double value) {
    const plot_point_t at = plot_point(subject, value, value);
    const plot_point_t start = is_x ? (plot_point_t){at.x, 100} : (plot_point_t){0, at.y};
    const char *unit = is_x ? subject->x.unit : subject->y.unit;
    char text[32];
    snprintf(text, sizeof text, "%g%s", value, unit ? unit : "");
    plot_line(subject, start, is_x ? (plot_point_t){at.x, 0} : (plot_point_t){100, at.y}, "grid");
    write_text(subject, start, is_x ? "x-tick" : "y-tick", text);
}

static void draw_axis(plot_t *subject, bool is_x) {
    const axis_t *scale = is_x ? &subject->x : &subject->y;
    if (scale->band) {
        buffer_printf(subject->out,
                      is_x ? "<rect class=\"band\" x=\"%g%%\" width=\"%g%%\" height=\"100%%\"/>\n"
                           : "<rect class=\"band\" y=\"%g%%\" height=\"%g%%\" width=\"100%%\"/>\n",
                      100 - band_size, band_size);
        const plot_point_t middle = plot_point(subject, 0, 0);
        write_text(subject, is_x ? (plot_point_t){middle.x, 0} : (plot_point_t){0, middle.y},
                   is_x ? "x-band" : "y-tick", scale->band);
    }
    const exponents_t ends = ends_of(scale);
    const int stride = (ends.last - ends.first) / MAX_TICKS + 1;
    for (int power = ends.first; power <= ends.last && scale->most > 0; power += stride) {
        const double value = pow(scale->base, power);
        draw_tick(subject, is_x, value);
        if (power < ends.last && ends.last - ends.first <= 2) /* a round one midway */
            draw_tick(subject, is_x, value * round(2 * sqrt(scale->base)) / 2);
    }
    write_text(subject, is_x ? (plot_point_t){50, 100} : (plot_point_t){0, 0},
               is_x ? "x-title" : "y-title", scale->title);
}

void plot_define_shapes(buffer_t *out) {
    static const char *const outlines[] = {[CIRCLE] = "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0z",
                                           [SQUARE] = "M-4.4-4.4h8.8v8.8h-8.8z",
                                           [TRIANGLE] = "M0-6l5.8 10h-11.6z",
                                           [DIAMOND] = "M0-6.4l6.4 6.4l-6.4 6.4l-6.4-6.4z",
                                           [WEDGE] = "M0 6l5.8-10h-11.6z",
                                           [PLUS] = "M-2-6h4v4h4v4h-4v4h-4v-4h-4v-4h4z",
                                           [CROSS] = "M-4-4l8 8m0-8l-8 8",
                                           [DOT] =
                                               "M-3.2 0a3.2 3.2 0 1 0 6.4 0a3.2 3.2 0 1 0-6.4 0z"};
    buffer_printf(out, "<svg class=\"shapes\" aria-hidden=\"true\"><defs>\n");
    for (size_t i = 0; i < COUNT_OF(outlines); i++)
        buffer_printf(out, "<path id=\"shape%zu\" d=\"%s\"/>\n", i, outlines[i]);
    buffer_printf(out, "</defs></svg>\n");
}

void plot_begin(plot_t *subject, const char *name, const char *summary) {
    buffer_printf(subject->out,
                  "<figure class=\"%s\">\n<div class=\"plot\"><svg width=\"100%%\" height=\"%zu\" "
                  "role=\"img\" aria-label=\"%s\">\n",
                  name, subject->rows ? subject->rows * ROW_PIXELS : PLOT_PIXELS, summary);
    if (!subject->rows)
        draw_axis(subject, false);
    draw_axis(subject, true);
    buffer_printf(subject->out, "<rect class=\"frame\" width=\"100%%\" height=\"100%%\"/>\n");
}

double plot_row(plot_t *subject, size_t row, const char *name, const char *detail) {
    const double height = 100 / (double)subject->rows, top = (double)row * height;
    if (row)
        plot_line(subject, (plot_point_t){0, top}, (plot_point_t){100, top}, "grid");
    write_text(subject, (plot_point_t){0, top + 0.33 * height}, "y-tick row", name);
    write_text(subject, (plot_point_t){0, top + 0.67 * height}, "y-tick", detail);
    return top + height / 2;
}

void plot_mark(plot_t *subject, plot_point_t where, marker_t look, const char *tooltip, ...) {
    char text[LONGEST_TOOLTIP];
    va_list arguments;
    va_start(arguments, tooltip);
    vsnprintf(text, sizeof text, tooltip, arguments);
    va_end(arguments);
    buffer_printf(subject->out,
                  "<use class=\"%s\" href=\"#shape%u\" x=\"%.2f%%\" y=\"%.2f%%\"><title>",
                  look.style, (unsigned)look.form, where.x, where.y);
    escape(text, AS_MARKUP, subject->out);
    buffer_printf(subject->out, "</title></use>\n");
}

void plot_label(plot_t *subject, plot_point_t where, const char *text) {
    /* In percent, at the least width that shows labels. */
    static const double letter_width = 1.05, gap = 1.5, height = 4;
    const double width = gap + letter_width * (double)strlen(text);
    const bool goes_left = where.x > width;
    const struct label_box box = {where.x - (goes_left ? width : gap),
                                  where.x + (goes_left ? gap : width), where.y};
    if (subject->label_count == MAX_LABELS)
        return;
    for (size_t i = 0; i < subject->label_count; i++) {
        const struct label_box *other = &subject->labels[i];
        if (box.left < other->right && other->left < box.right && fabs(box.y - other->y) < height)
            return;
    }
    subject->labels[subject->label_count++] = box;
    write_text(subject, where, goes_left ? "label left" : "label", text);
}

void plot_caption(plot_t *subject, plot_point_t where, const char *text) {
    write_text(subject, where, "caption", text);
}

static marker_t marker_at(size_t index, bool is_hollow) {
    static const char *const styles[MAX_SERIES + 1][2] = {
        {"c0", "c0 hollow"}, {"c1", "c1 hollow"}, {"c2", "c2 hollow"},        {"c3", "c3 hollow"},
        {"c4", "c4 hollow"}, {"c5", "c5 hollow"}, {"others", "others hollow"}};
    return (marker_t){index < MAX_SERIES ? (marker_shape_t)index : CIRCLE,
                      styles[index][is_hollow]};
}

marker_t series_marker(series_t *all, const char *name, bool is_hollow) {
    size_t index = 0;
    while (index < all->count && strncmp(all->names[index], name, sizeof *all->names - 1) != 0)
        index++;
    if (index == MAX_SERIES)
        all->has_others = true;
    else if (index == all->count)
        snprintf(all->names[all->count++], sizeof *all->names, "%s", name);
    return marker_at(index, is_hollow);
}

void plot_begin_legend(plot_t *subject) {
    buffer_printf(subject->out, "</svg></div>\n<figcaption>\n");
}

void plot_legend_entry(plot_t *subject, marker_t look, const char *text) {
    buffer_printf(subject->out,
                  "<span><svg aria-hidden=\"true\"><use class=\"%s\" href=\"#shape%u\" x=\"8\" "
                  "y=\"8\"/></svg>",
                  look.style, (unsigned)look.form);
    escape(text, AS_MARKUP, subject->out);
    buffer_printf(subject->out, "</span>\n");
}

void plot_series_legend(plot_t *subject, const series_t *all) {
    for (size_t i = 0; i < all->count + all->has_others; i++)
        plot_legend_entry(subject, marker_at(i, false), i < all->count ? all->names[i] : "others");
}

void plot_end(plot_t *subject) {
    buffer_printf(subject->out, "</figcaption>\n</figure>\n");
}
