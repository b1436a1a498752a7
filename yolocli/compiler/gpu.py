"""A model for a GPU: bytes go up, are resized there, and only likely boxes come back."""

from pathlib import Path

import onnx
from onnx import TensorProto

from yolocli.compiler.ort import INPUT, ON_HOST, OUTPUT
from yolocli.compiler.splice import splice

# The images of a batch differ in size, so their pixels come end to end, with `Samples` for each.
_AROUND = """
around (
    uint8[pixel, channel] pixels, float[batch, 1] thresholds,
    int32[2, batch, height, 1] rows, float[3, batch, height, 1, 1] row_weights,
    int32[2, batch, 1, width] columns, float[3, batch, 1, width, 1] column_weights
) => (int64[found, 2] places, float[found, value] candidates)
<int64 first = {{0}}, int64 second = {{1}}, int64 margin = {{2}}, int64 objectness = {{4}}>
{{
    {corners}
    margin_rows = Gather(row_weights, margin)
    margin_columns = Gather(column_weights, margin)
    grey = Max(margin_rows, margin_columns)
    resized = Sum(first_first, first_second, second_first, second_second, grey)
    {enter}
    chances = Gather<axis = 1>({output}, objectness)
    likely = Greater(chances, thresholds)
    where = NonZero(likely)
    places = Transpose(where)
    boxes = Transpose<perm = [0, 2, 1]>({output})
    candidates = GatherND(boxes, places)
}}
"""
_NEIGHBOUR = """
    {n}_row = Gather(rows, {n})
    {n}_row_weight = Gather(row_weights, {n})
    {n}_column = Gather(columns, {n})
    {n}_column_weight = Gather(column_weights, {n})
"""
_CORNER = """
    {y}_{x}_place = Add({y}_row, {x}_column)
    {y}_{x}_bytes = Gather(pixels, {y}_{x}_place)
    {y}_{x}_value = Cast<to = 1>({y}_{x}_bytes)
    {y}_{x}_weight = Mul({y}_row_weight, {x}_column_weight)
    {y}_{x} = Mul({y}_{x}_value, {y}_{x}_weight)
"""
_AS_FLOATS = f"""
    per_level = Constant<value = float {{{1 / 255}}}>()
    scaled = Mul(resized, per_level)
    {INPUT} = Transpose<perm = [0, 3, 1, 2]>(scaled)
"""
_AS_BYTES = f"""
    rounded = Round(resized)
    {INPUT} = Cast<to = 2>(rounded)
"""


def surround(source: Path, target: Path) -> None:
    """Write the model in `source` with resizing before it, and the choice of boxes after it."""
    model = onnx.load_model(source, load_external_data=False)
    graph, pair = model.graph, ("first", "second")
    corners = [_NEIGHBOUR.format(n=n) for n in pair]
    corners += [_CORNER.format(y=y, x=x) for y in pair for x in pair]
    takes_bytes = graph.input[0].type.tensor_type.elem_type == TensorProto.UINT8
    text = _AROUND.format(
        corners="".join(corners),
        enter=_AS_BYTES if takes_bytes else _AS_FLOATS,
        output=OUTPUT,
    )
    splice(model, text)
    # The host must learn how many candidates there are in any case, so it lists them too.
    listing = next(node for node in graph.node if node.output[0] == "where")
    listing.metadata_props.add(key="layer_ann", value=ON_HOST)
    target.write_bytes(model.SerializeToString())
