/* What the host asks of the driver. Usage: vulkan-host-tests [CASE] */
#include "tests/device/vulkan/host.h"

static int open_rig(void **state) {
    static rig_t opened;
    *state = &opened;
    return rig_open(&vulkan_target, &vulkan_backend, UINT64_MAX, &opened) != OK;
}

static int close_rig(void **state) {
    rig_close(*state);
    return 0;
}

#define CASE(name) cmocka_unit_test_setup_teardown(name, open_rig, close_rig)

int main(int argc, char **argv) {
    const struct CMUnitTest cases[] = {
        CASE(only_documented_features_are_enabled), CASE(tensors_share_blocks),
        CASE(readback_prefers_cached_memory), CASE(timing_rotates_through_copies)};
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(cases, NULL, NULL) != 0;
}
