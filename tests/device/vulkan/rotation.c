/* Timing with cold weights, which a software driver's cache of one byte never calls for. */
#include <float.h>

#include "tests/device/vulkan/host.h"
#include "tuner/timing/timing.h"

enum { SIDE = 32, COPIES = 6 };

static PFN_vkCmdPushDescriptorSetKHR real_push;
static size_t first_copy_at, copy_stride;
static unsigned copies_bound; /* a bit for each */

static void push(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipelineLayout layout,
                 uint32_t set, uint32_t count, const VkWriteDescriptorSet *writes) {
    const VkDescriptorBufferInfo *strips = writes[BIND_STRIPS].pBufferInfo;
    const size_t end = strips->offset + strips->range;
    if (end > first_copy_at)
        copies_bound |= 1u << (end - 1 - first_copy_at) / copy_stride;
    real_push(commands, point, layout, set, count, writes);
}

static void load_untuned(const rig_t *rig, const problem_t *problem, loaded_plan_t *out) {
    const generator_t *generator = vulkan_target.generator;
    const candidate_t candidate = generator->untuned(problem);
    SCOPED(library_plan_free) library_plan_t plan = {.arch = problem->arch};
    assert_ok(generator->emit(problem, &candidate, embedded_templates, &plan.generated));
    for (size_t unit = 0; unit < plan.generated.unit_count; unit++)
        assert_ok(vulkan_backend.compile(&plan.generated, unit, plan.arch, &plan.objects[unit]));
    assert_ok(loaded_plan_create(&rig->where, &vulkan_backend, &plan, SIDE, SIDE, out));
}

static void place_identities(rig_t *rig, const format_t *dense, weight_copies_t *out) {
    SCOPED(encoded_free) encoded_t identity = {0};
    SCOPED(buffer_free) buffer_t packed = {0};
    assert_ok(encoded_create(dense, SIDE, SIDE, &identity));
    for (size_t i = 0; i < SIDE; i++)
        ((float *)identity.parts[0].codes)[i * SIDE + i] = 1;
    assert_ok(pack_tensor(vulkan_target.packer, &identity, &packed));
    rig->where.device.cache_bytes = packed.size * COPIES / 3;
    assert_ok(weight_copies_create_on_device(&rig->where, packed.data, packed.size, out));
    assert_int_equal(out->count, COPIES);
}

static void expect_identity(const rig_t *rig, const opscope_op *op, const void *weights) {
    float x[SIDE], y[SIDE];
    for (size_t i = 0; i < SIDE; i++)
        x[i] = (float)i + 1;
    local_plan_t local = {
        .device_context = &rig->where, .op = *op, .weights[REAL_WEIGHTS] = weights};
    const runner_t runner = local_runner(&local, FLT_MANT_DIG);
    assert_ok(runner.run(runner.context, REAL_WEIGHTS, &(test_call_t){.m = 1, .x = x}, y));
    assert_memory_equal(y, x, sizeof x);
}

void timing_rotates_through_copies(void **state) {
    rig_t *rig = *state;
    const problem_t problem = {format_named("f32"), SIDE, SIDE,
                               .arch = target_architecture(&vulkan_target, "core")};
    SCOPED(loaded_plan_free) loaded_plan_t loaded = {0};
    SCOPED(weight_copies_free) weight_copies_t copies = {0};
    load_untuned(rig, &problem, &loaded);
    place_identities(rig, &problem.format, &copies);

    vulkan_driver_t *driver = &((vulkan_session_t *)rig->where.session.state)->driver;
    real_push = driver->vkCmdPushDescriptorSetKHR;
    driver->vkCmdPushDescriptorSetKHR = push;
    first_copy_at = copies.uploaded.band_before;
    copy_stride = copies.stride;
    timing_t result;
    /* Each timing makes at least one call, however slow the machine is. */
    for (size_t i = 0; i < COPIES; i++)
        assert_ok(time_interleaved(&rig->where, &loaded.op, 1, &copies, 1, (timing_options_t){0},
                                   &result));
    assert_int_equal(copies_bound, (1u << COPIES) - 1);
    for (size_t i = 0; i < COPIES; i++)
        expect_identity(rig, &loaded.op, weight_copies_next(&copies, true));
}
