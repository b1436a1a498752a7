"""Putting steps, written in ONNX's text syntax, before and after a model."""

from onnx import ModelProto, parser

from yolocli.compiler.lowering import IR_VERSION, OPSET


def splice(model: ModelProto, around: str) -> None:
    """Make `around` the model's graph. The model runs where that has made the model's input.

    The new nodes' names begin with that of the graph `around`.
    """
    graph = model.graph
    outer = parser.parse_model(
        f'<ir_version: {IR_VERSION}, opset_import: ["": {OPSET}]>{around}'
    ).graph
    for number, node in enumerate(outer.node):
        node.name = f"{outer.name}/{number}"
    split = [node.output[0] for node in outer.node].index(graph.input[0].name) + 1
    nodes = [*outer.node[:split], *graph.node, *outer.node[split:]]
    graph.value_info.extend([*graph.input, *graph.output])  # The layers' shapes follow from them.
    for field, values in ("node", nodes), ("input", outer.input), ("output", outer.output):
        graph.ClearField(field)
        getattr(graph, field).extend(values)
    graph.initializer.extend(outer.initializer)
