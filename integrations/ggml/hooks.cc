/* Forwards the virtual calls of ggml's CPU back end to nodes.c. */
#include "integrations/ggml/hooks.h"

#include <traits.h>

#include "integrations/ggml/nodes.h"

/* Private copies, so that the plug-in has no undefined symbol of ggml's. */
ggml::cpu::tensor_traits::~tensor_traits() = default;
ggml::cpu::extra_buffer_type::~extra_buffer_type() = default;

namespace {

struct hooks_t final : ggml::cpu::extra_buffer_type, ggml::cpu::tensor_traits {
    bool supports_op(ggml_backend_dev_t device, const ggml_tensor *node) override {
        return node_is_supported(device, node);
    }

    tensor_traits *get_tensor_traits(const ggml_tensor *) override {
        return this;
    }

    bool work_size(int threads, const ggml_tensor *node, size_t &size) override {
        return node_plan(threads, node, &size);
    }

    bool compute_forward(ggml_compute_params *params, ggml_tensor *node) override {
        return node_compute(params, node);
    }
};

using list_t = std::vector<ggml_backend_buffer_type_t>;

list_t &list_from(void *accessor) {
    return reinterpret_cast<decltype(&ggml_backend_cpu_get_extra_buffer_types)>(accessor)();
}

/* Another thread may be running a graph, and so going through the old list, which is kept. */
void replace(list_t &list, list_t new_list) {
    static auto *old_lists = new std::vector<list_t>;
    list.swap(new_list);
    old_lists->push_back(std::move(new_list));
}

} // namespace

bool hooks_add(void *accessor, ggml_backend_buffer_type_t type) {
    list_t &list = list_from(accessor);
    for (ggml_backend_buffer_type_t other : list)
        if (other && strcmp(other->iface.get_name(other), type->iface.get_name(type)) == 0)
            return false;
    /* Never deleted, since graphs may run while the program exits. */
    type->context = static_cast<ggml::cpu::extra_buffer_type *>(new hooks_t);
    list_t longer{type};
    longer.insert(longer.end(), list.begin(), list.end());
    replace(list, std::move(longer));
    return true;
}

void hooks_remove(void *accessor) {
    list_t &list = list_from(accessor);
    replace(list, list_t(list.begin() + 1, list.end()));
}
