"""A pass for Inductor that gives layers with the same input, such as Q, K and V, one operator.

Only a graph can show that the input is the same, and has not been written to in between.
"""

import operator

from torch._inductor.fx_passes.post_grad import pass_patterns
from torch._inductor.pattern_matcher import CallFunctionVarArgs, Match, register_graph_pattern
from torch.fx import Node

from opscope.torch._packed_ops import linear, linears

MAX_LAYERS = 8  # as many as one native call takes


def has_stored_weights(node: Node) -> bool:
    """So they are at hand however early the product is."""
    return all(given is None or given.op in ("placeholder", "get_attr") for given in node.args[1:3])


def merge_siblings(match: Match, *_: object, **__: object) -> None:
    x, graph = match.nodes[0].args[0], match.graph
    users = [node for node in x.users if node.target is linear and node.args[0] is x]
    layers = sorted(filter(has_stored_weights, users))[:MAX_LAYERS]
    if len(layers) < 2:
        return
    packed, biases, ns = map(list, zip(*(node.args[1:] for node in layers), strict=True))
    for given in filter(None, packed + biases):
        if given > layers[0]:
            layers[0].prepend(given)
    with graph.inserting_before(layers[0]):
        merged = graph.call_function(linears, (x, packed, biases, ns))
        outputs = [graph.call_function(operator.getitem, (merged, i)) for i in range(len(layers))]
    merged.meta["val"] = [node.meta["val"] for node in layers]
    for node, output in zip(layers, outputs, strict=True):
        output.meta.update(node.meta)
        node.replace_all_uses_with(output)
        graph.erase_node(node)


register_graph_pattern(CallFunctionVarArgs(linear), pass_dict=pass_patterns[1])(merge_siblings)
