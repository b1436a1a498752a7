"""An export that needs no yolocli: Darknet's resize before the model, and its NMS after it."""

from onnx import ModelProto, TensorProto

from yolocli.compiler.ort import INPUT, OUTPUT
from yolocli.compiler.splice import splice

NAME = "end_to_end"
_AROUND = """
{name} (uint8[height, width, 3] image) => (float[n, 4] boxes, float[n] scores, int64[n] class_ids)
<int64 zero = {{0}}, int64 one = {{1}}, int64 two = {{2}}, int64 four = {{4}}, int64 five = {{5}},
 int64[1] i0 = {{0}}, int64[1] i1 = {{1}}, int64[1] i2 = {{2}}, int64[1] i4 = {{4}},
 int64[1] i5 = {{5}}, int64[1] end = {{1000000000}}, int64[2] none = {{0, 0}},
 int64[2] canvas = {{{height}, {width}}}, int64[2, 1] neighbours = {{0, 1}},
 int64[4] xyxy = {{1, 0, 1, 0}}, int64[3] three_axes = {{1, 2, 3}},
 float[3, 1] luma = {{0.29901123046875, 0.587005615234375, 0.113983154296875}},
 float nought = {{0}}, float half = {{0.5}}, float unit = {{1}}, float grey = {{127.5}},
 float per_level = {{{per_level}}}, float threshold = {{{threshold}}}, float nms = {{{nms}}},
 float exponent = {{{exponent}}},
 float[4, 4] cornering = {{1, 0, 1, 0, 0, 1, 0, 1, -0.5, 0, 0.5, 0, 0, -0.5, 0, 0.5}}>
{{
    size = Shape<end = 2>(image)
    {fitting}
    {resizing}
    {last_row}
    spare = Sub(canvas, inner)
    before = Div(spare, two)
    after = Sub(spare, before)
    margins = Concat<axis = 0>(none, before, none, after)
    resized = Pad(darkened, margins, grey)
    {enter}
    {candidates}
    {suppression}
    extent = Gather(size, xyxy)
    limits = Cast<to = 1>(extent)
    fractions = Slice(survivors, i0, i4, i1)
    in_pixels = Mul(fractions, limits)
    not_before = Max(in_pixels, nought)
    inside = Min(not_before, limits)
    starts, ends = Split<axis = 1>(inside)
    lengths = Sub(ends, starts)
    shortest = ReduceMin<axes = [1], keepdims = 0>(lengths)
    has_area = Greater(shortest, nought)
    boxes = Compress<axis = 0>(inside, has_area)
    shown = Compress<axis = 0>(survivors, has_area)
    scores = Gather<axis = 1>(shown, four)
    shown_classes = Gather<axis = 1>(shown, five)
    class_ids = Cast<to = 7>(shown_classes)
}}
"""
# The very steps of `media.resize._gather`. In int8, one pixel that rounds otherwise moves boxes.
_TAPS = """
    {a}_old = Gather(size, {axis})
    {a}_new = Gather(inner, {axis})
    {a}_last = Sub({a}_old, one)
    {a}_gaps = Sub({a}_new, one)
    {a}_parts = Max({a}_gaps, one)
    {a}_numbers = Range(zero, {a}_new, one)
    {a}_span = Cast<to = 11>({a}_last)
    {a}_divisor = Cast<to = 11>({a}_parts)
    {a}_index = Cast<to = 11>({a}_numbers)
    {a}_step = Div({a}_span, {a}_divisor)
    {a}_place = Mul({a}_index, {a}_step)
    {a}_low = Cast<to = 7>({a}_place)
    {a}_pairs = Add({a}_low, neighbours)
    {a}_taps = Min({a}_pairs, {a}_last)
    {a}_floor = Cast<to = 11>({a}_low)
    {a}_rest = Sub({a}_place, {a}_floor)
    {a}_share = Cast<to = 1>({a}_rest)
"""
_BLEND = """
    {a}_first = Gather<axis = {axis}>({source}, zero)
    {a}_second = Gather<axis = {axis}>({source}, one)
    {a}_rise = Sub({a}_second, {a}_first)
    {a}_weight = Unsqueeze({a}_share, {spread})
    {a}_gain = Mul({a}_rise, {a}_weight)
    {a}_blended = Add({a}_gain, {a}_first)
"""
_RESIZING = f"""
    {_TAPS.format(a="y", axis="zero")}
    {_TAPS.format(a="x", axis="one")}
    row_pairs = Gather(image, y_taps)
    around = Gather<axis = 2>(row_pairs, x_taps)
    colours = Cast<to = 1>(around)
    {{to_channels}}
    {_BLEND.format(a="y", axis=0, source="levels", spread="three_axes")}
    {_BLEND.format(a="x", axis=1, source="y_blended", spread="i1")}
    planes = Transpose<perm = [2, 0, 1]>(x_blended)
    stretched = Unsqueeze(planes, i0)
"""
# Grey is mixed and rounded as by OpenCV.
_TO_CHANNELS = {
    3: "levels = Identity(colours)",
    1: "mixed = MatMul(colours, luma) raised = Add(mixed, half) levels = Floor(raised)",
}
# Whole-number arithmetic, as in letterbox_image. The side that would not fit is the canvas's own.
_LETTERBOX = """
    swap = Constant<value = int64[2] {1, 0}>()
    other_canvas = Gather(canvas, swap)
    other_size = Gather(size, swap)
    product = Mul(size, other_canvas)
    in_proportion = Div(product, other_size)
    fitting = Min(in_proportion, canvas)
    inner = Max(fitting, one)
"""
# `media.resize` explains when Darknet's last row is black.
_LAST_ROW = """
    old_span = Cast<to = 1>(y_last)
    new_span = Cast<to = 1>(y_gaps)
    step = Div(old_span, new_span)
    reach = Mul(new_span, step)
    is_lost = Less(reach, old_span)
    lost = Cast<to = 7>(is_lost)
    whole_rows = Sub(y_new, lost)
    is_whole = Less(y_numbers, whole_rows)
    weights = Cast<to = 1>(is_whole)
    column = Unsqueeze(weights, i1)
    darkened = Mul(stretched, column)
"""
_ENTER = {
    TensorProto.FLOAT: f"{INPUT} = Mul(resized, per_level)",
    TensorProto.UINT8: f"""
    rounded = Round(resized)
    interleaved = Transpose<perm = [0, 2, 3, 1]>(rounded)
    {INPUT} = Cast<to = 2>(interleaved)""",
}
# Rows of x1, y1, x2, y2 in fractions of the image, score and class, by falling score.
_CANDIDATES = f"""
    first = Gather({OUTPUT}, zero)
    chances = Gather(first, four)
    is_likely = Greater(chances, threshold)
    likely = Compress<axis = 1>(first, is_likely)
    table = Transpose(likely)
    objectness = Slice(table, i4, i5, i1)
    probabilities = Slice(table, i5, end, i1)
    products = Mul(objectness, probabilities)
    passes = Greater(products, threshold)
    found = NonZero(passes)
    pairs = Transpose(found)
    unsorted = GatherND(products, pairs)
    count = Shape(unsorted)
    falling, order = TopK(unsorted, count)
    ordered = Gather(pairs, order)
    box_numbers = Gather<axis = 1>(ordered, zero)
    class_numbers = Slice(ordered, i1, i2, i1)
    class_column = Cast<to = 1>(class_numbers)
    score_column = Unsqueeze(falling, i1)
    all_cxcywh = Slice(table, i0, i4, i1)
    cxcywh = Gather(all_cxcywh, box_numbers)
    on_canvas = MatMul(cxcywh, cornering)
    canvas_float = Cast<to = 1>(canvas)
    inner_float = Cast<to = 1>(inner)
    zoom_yx = Div(canvas_float, inner_float)
    zoom = Gather(zoom_yx, xyxy)
    from_middle = Sub(on_canvas, half)
    zoomed = Mul(from_middle, zoom)
    corners = Add(zoomed, half)
    candidates = Concat<axis = 1>(corners, score_column, class_column)
"""
# ONNX's own NMS has no distance penalty, so a loop keeps the best box and drops those it beats.
_SUPPRESSION = """
    any_at_all = Greater(count, zero)
    begin = Squeeze(any_at_all)
    nothing = Slice(candidates, i0, i0, i0)
    left_over, survivors = Loop(, begin, candidates, nothing) <body = greedy (
        int64 turn, bool going, float[w, 6] waiting, float[k, 6] kept
    ) => (bool goes_on, float[v, 6] still_waiting, float[j, 6] now_kept) {{
        best = Slice(waiting, i0, i1, i0)
        now_kept = Concat<axis = 0>(kept, best)
        rest = Slice(waiting, i1, end, i0)
        parts = Constant<value = int64[4] {{2, 2, 1, 1}}>()
        a_low, a_high, a_score, a_class = Split<axis = 1>(best, parts)
        b_low, b_high, b_score, b_class = Split<axis = 1>(rest, parts)
        low = Max(a_low, b_low)
        high = Min(a_high, b_high)
        gap = Sub(high, low)
        shared_sides = Relu(gap)
        shared = ReduceProd<axes = [1]>(shared_sides)
        a_sides = Sub(a_high, a_low)
        b_sides = Sub(b_high, b_low)
        a_area = ReduceProd<axes = [1]>(a_sides)
        b_area = ReduceProd<axes = [1]>(b_sides)
        both = Add(a_area, b_area)
        union = Sub(both, shared)
        iou = Div(shared, union)
        {penalty}
        is_close = Greater(overlap, nms)
        {rivalry}
        stays = Not(is_beaten)
        flags = Squeeze(stays, i1)
        still_waiting = Compress<axis = 0>(rest, flags)
        values = Size(still_waiting)
        goes_on = Greater(values, zero)
    }}>
"""
_PENALTY = """
        a_twice = Add(a_low, a_high)
        b_twice = Add(b_low, b_high)
        twice_apart = Sub(a_twice, b_twice)
        apart = Mul(twice_apart, half)
        outer_low = Min(a_low, b_low)
        outer_high = Max(a_high, b_high)
        enclosing = Sub(outer_high, outer_low)
        distance = ReduceSumSquare<axes = [1]>(apart)
        diagonal = ReduceSumSquare<axes = [1]>(enclosing)
        ratio = Div(distance, diagonal)
        penalty = Pow(ratio, exponent)
        overlap = Sub(iou, penalty)
"""
_BY_CLASS = "is_rival = Equal(a_class, b_class) is_beaten = And(is_close, is_rival)"


def wrap(
    model: ModelProto,
    shape: tuple[int, int, int],
    letterbox: bool,
    *,
    threshold: float,
    nms: float,
    exponent: float | None,
    agnostic: bool,
) -> None:
    """`shape` is the input's channels, height and width. `suppress` explains the rest."""
    channels, height, width = shape
    around = _AROUND.format(
        name=NAME,
        channels=channels,
        height=height,
        width=width,
        threshold=f"{threshold:.9f}",
        nms=f"{nms:.9f}",
        exponent=f"{exponent or 0:.9f}",
        per_level=1 / 255,
        resizing=_RESIZING.format(to_channels=_TO_CHANNELS[channels]),
        fitting=_LETTERBOX if letterbox else "inner = Identity(canvas)",
        last_row=_LAST_ROW,
        enter=_ENTER[model.graph.input[0].type.tensor_type.elem_type],
        candidates=_CANDIDATES,
        suppression=_SUPPRESSION.format(
            penalty="overlap = Identity(iou)" if exponent is None else _PENALTY,
            rivalry="is_beaten = Identity(is_close)" if agnostic else _BY_CLASS,
        ),
    )
    splice(model, around)
    _drop_unused(model)


def unwrap(model: ModelProto) -> None:
    """Leave the model that `wrap` was given."""
    graph = model.graph
    inner = [node for node in graph.node if not node.name.startswith(NAME)]
    ends = {value.name: value for value in graph.value_info}
    for field, values in (
        ("node", inner),
        ("input", [ends[INPUT]]),
        ("output", [ends[OUTPUT]]),
        ("value_info", []),
    ):
        graph.ClearField(field)
        getattr(graph, field).extend(values)
    _drop_unused(model)


def _drop_unused(model: ModelProto) -> None:
    """ONNX Runtime would warn the file's user of each constant that nothing reads."""
    nodes = [*model.graph.node]
    nodes += [inner for node in nodes for each in node.attribute for inner in each.g.node]
    used = {name for node in nodes for name in node.input}
    for index in reversed(range(len(model.graph.initializer))):
        if model.graph.initializer[index].name not in used:
            del model.graph.initializer[index]
