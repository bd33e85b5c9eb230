/* Formats numbers. */
#include "report/numbers.h"

#include <math.h>

short_name_t number_text(double value, int decimals, const char *unit) {
    short_name_t text = {0};
    if (isnan(value))
        name_append(&text, "-");
    else
        name_append(&text, "%.*f%s", decimals, value, unit);
    return text;
}

short_name_t error_text(double error) {
    short_name_t text = {0};
    name_append(&text, isnan(error) ? "-" : "%.3g", error);
    return text;
}

short_name_t time_text(double microseconds) {
    if (microseconds < 1e3)
        return number_text(microseconds, 1, " us");
    return microseconds < 1e6 ? number_text(microseconds / 1e3, 2, " ms")
                              : number_text(microseconds / 1e6, 2, " s");
}

short_name_t size_text(double bytes) {
    if (bytes < 1e6)
        return number_text(bytes / 1e3, 1, " kB");
    return bytes < 1e9 ? number_text(bytes / 1e6, 1, " MB") : number_text(bytes / 1e9, 2, " GB");
}
