/* Lists devices. */
#include "cli/list_devices.h"

#include "base/log.h"
#include "cli/program.h"
#include "device/target.h"
#include "tuner/timing/kernel_report.h"

static void add_device(const target_t *subject, const device_t *found, json_t *list,
                       buffer_t *text) {
    json_t *names = json_array();
    buffer_printf(text, "%-6s %zu  %s:", subject->name, found->number, found->name);
    for (const architecture_t *arch = subject->generator->architectures; arch->name; arch++) {
        if (!subject->platform->supports(found, arch->features))
            continue;
        json_array_append_new(names, json_string(arch->name));
        buffer_printf(text, " %s", arch->name);
    }
    buffer_printf(text, "\n");
    json_array_append_new(list,
                          json_pack("{s:s, s:I, s:o, s:b, s:o}", "target", subject->name, "number",
                                    (json_int_t)found->number, "name", json_from_text(found->name),
                                    "software", found->is_software, "architectures", names));
}

static void add_target(const target_t *subject, json_t *list, buffer_t *text) {
    size_t count = 0;
    for (device_t found; subject->platform->find_device(count, 0, &found) == OK; count++)
        add_device(subject, &found, list, text);
    if (count == 0)
        log_info("%s: %s", subject->name, failure_message());
}

status_t print_devices(const text_list_t *targets, bool as_json) {
    json_auto_t *list = json_array();
    SCOPED(buffer_free) buffer_t text = {0};
    for (size_t i = 0; targets->count ? i < targets->count : target_at(i) != NULL; i++) {
        const target_t *each = target_at(i);
        if (targets->count)
            TRY(target_find(targets->items[i], &each));
        add_target(each, list, &text);
    }
    json_auto_t *report = json_pack("{s:i, s:O}", "version", REPORT_VERSION, "devices", list);
    return as_json ? print_json(report) : print_text(&text);
}
