/* Lists devices. */
#include "cli/list_devices.h"

#include "base/log.h"
#include "cli/program.h"
#include "device/target.h"
#include "tuner/timing/kernel_report.h"

static void add_device(const target_t *target, const device_t *device, json_t *list,
                       buffer_t *text) {
    json_t *names = json_array();
    buffer_printf(text, "%-6s %zu  %s:", target->name, device->number, device->name);
    for (const architecture_t *arch = target->generator->architectures; arch->name; arch++) {
        if (!target->platform->supports(device, arch->features))
            continue;
        json_array_append_new(names, json_string(arch->name));
        buffer_printf(text, " %s", arch->name);
    }
    buffer_printf(text, "\n");
    json_array_append_new(list, json_pack("{s:s, s:I, s:o, s:b, s:o}", "target", target->name,
                                          "number", (json_int_t)device->number, "name",
                                          json_from_text(device->name), "software",
                                          device->is_software, "architectures", names));
}

static void add_target(const target_t *target, json_t *list, buffer_t *text) {
    size_t count = 0;
    for (device_t device; target->platform->find_device(count, 0, &device) == OK; count++)
        add_device(target, &device, list, text);
    if (count == 0)
        log_info("%s: %s", target->name, failure_message());
}

status_t print_devices(const text_list_t *targets, bool as_json) {
    json_auto_t *list = json_array();
    SCOPED(buffer_free) buffer_t text = {0};
    for (size_t i = 0; targets->count ? i < targets->count : target_at(i) != NULL; i++) {
        const target_t *target = target_at(i);
        if (targets->count)
            TRY(target_find(targets->items[i], &target));
        add_target(target, list, &text);
    }
    json_auto_t *report = json_pack("{s:i, s:O}", "version", REPORT_VERSION, "devices", list);
    return as_json ? print_json(report) : print_text(&text);
}
