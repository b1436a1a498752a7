"""Giving one of Ultralytics' models the input and output that every engine expects."""

from onnx import ModelProto, compose

from yolocli.compiler.ort import INPUT, OUTPUT
from yolocli.compiler.splice import splice

_PREFIX = "inner/"  # Keeps its names apart from those put around it.
_AROUND = """
adapted (float[{batch}, {channels}, {height}, {width}] {input})
=> (float[{batch}, {rows}, n] {output})
<int64[1] i0 = {{0}}, int64[1] i1 = {{1}}, int64[1] i4 = {{4}}, int64[1] i5 = {{5}},
 int64[1] end = {{1000000}}, float tiny = {{1e-30}},
 float[4, 1] sides = {{{width}, {height}, {width}, {height}}}, float[{classes}, 1] ids = {{{ids}}},
 float[4, 4] centring = {{0.5, 0, 0.5, 0, 0, 0.5, 0, 0.5, -1, 0, 1, 0, 0, -1, 0, 1}}>
{{
    inner = Cast<to = {kind}>({input})
    floats = Cast<to = 1>(raw)
    table = Transpose<perm = {axes}>(floats)
    located = Slice(table, i0, i4, i1)
    {steps}
    fractions = Div(cxcywh, sides)
    {output} = Concat<axis = 1>(fractions, scored)
}}
"""
# Each makes `cxcywh`, and `scored` with the objectness first.
_STEPS = {
    "rows": """
    cxcywh = Identity(located)
    scored = Slice(table, i4, end, i1)""",
    # There is no objectness, so the best class's score stands in for it.
    "columns": """
    cxcywh = Identity(located)
    each = Slice(table, i4, end, i1)
    best = {reduce_max}
    divisor = Max(best, tiny)
    shares = Div(each, divisor)
    scored = Concat<axis = 1>(best, shares)""",
    "final": """
    cxcywh = MatMul(centring, located)
    best = Slice(table, i4, i5, i1)
    chosen = Slice(table, i5, end, i1)
    matching = Equal(chosen, ids)
    shares = Cast<to = 1>(matching)
    scored = Concat<axis = 1>(best, shares)""",
}


def adapt(
    model: ModelProto, layout: str, classes: int, shape: tuple[int, int, int], batches: bool
) -> None:
    """`shape` is the input's channels, height and width."""
    stored = {tensor.name for tensor in model.graph.initializer}
    for unused in [each for each in model.graph.input if each.name in stored]:
        model.graph.input.remove(unused)
    compose.add_prefix(model, _PREFIX, rename_functions=False, inplace=True)
    (given,), (made,), (channels, height, width) = model.graph.input, model.graph.output, shape
    opset = next(each.version for each in model.opset_import if each.domain in ("", "ai.onnx"))
    reduce_max = "ReduceMax(each, i1)" if opset >= 18 else "ReduceMax<axes = [1]>(each)"
    for node in model.graph.node:  # These two names go into ONNX's text, so they must be plain.
        for names in node.input, node.output:
            names[:] = [{given.name: "inner", made.name: "raw"}.get(name, name) for name in names]
    given.name, made.name = "inner", "raw"
    for value in given, made:  # The shapes follow from the new input's.
        value.type.tensor_type.ClearField("shape")
    around = _AROUND.format(
        batch="batch" if batches else 1,
        channels=channels,
        height=height,
        width=width,
        input=INPUT,
        output=OUTPUT,
        classes=classes,
        rows=5 + classes,
        ids=",".join(map(str, range(classes))),
        kind=given.type.tensor_type.elem_type,
        axes=[0, 1, 2] if layout == "columns" else [0, 2, 1],
        steps=_STEPS[layout].format(reduce_max=reduce_max),
    )
    splice(model, around)
