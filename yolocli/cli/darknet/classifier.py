"""`classify`, `classifier predict` and `classifier valid`."""

import time
from contextlib import closing
from dataclasses import replace

import numpy as np

from yolocli.cli.darknet.arguments import Call
from yolocli.cli.darknet.project import PROMPT, Project, typed_paths
from yolocli.cli.process import settle_memory
from yolocli.cli.terminal import say
from yolocli.core.boxes import Array
from yolocli.core.errors import YoloError
from yolocli.core.observer import failure
from yolocli.inference.classifier import Classifier
from yolocli.storage.names import read_names
from yolocli.storage.text_files import read_lines

_LABELS = "data/labels.list"


def classify(call: Call) -> None:
    predict(replace(call, data="cfg/imagenet1k.data", t=5))


def predict(call: Call) -> None:
    project = Project(call)
    classifier = _open(project, "names" if "names" in project.data else "labels", call.t)
    names, described = classifier.names, classifier.model.description
    last, prompt = project.network.nodes[-1], "" if call.source else PROMPT
    channels = 0 if last.section.name == "cost" else last.output.shape[0]
    say(f" classes = {len(names)}, output in cfg = {channels} \n{prompt}")
    for path in [call.source] if call.source else typed_paths():
        started = time.perf_counter()
        for result in classifier.stream(filter(None, [path]), failure):
            milliseconds = (time.perf_counter() - started) * 1000
            lines = [
                f"{described.width} {described.height}",
                f"{path}: Predicted in {milliseconds:f} milli-seconds.",
            ]
            for number, name, score in result.classes:
                if described.parents:
                    parent = [*names, "Root"][described.parents[number]]
                    lines.append(f"{number}, {name}: {score:f}, parent: {parent} ")
                else:
                    lines.append(f"{name}: {score:f}")
            say("".join(f"{line}\n" for line in lines))
        say(prompt)


def valid(call: Call) -> None:
    """An image's class is the first label that occurs anywhere in its path."""
    project = Project(call)
    classifier, images = _open(project, "labels", 0), project.images("valid", "data/train.list")
    leaves, top, firsts, within = _leaves(project, classifier), classifier.top, 0, 0
    say(" TOP calculation...\n")
    with closing(classifier.outcomes(images)) as outcomes:
        for number, result in enumerate(outcomes):
            if isinstance(result, YoloError):
                raise result
            truth = next(
                (n for n, label in enumerate(classifier.names) if label in images[number]), -1
            )
            best = np.argsort(-result.scores * leaves, kind="stable")[:top].tolist()
            firsts, within, seen = firsts + (best[0] == truth), within + (truth in best), number + 1
            say(f"\n{number}: top 1: {firsts / seen:f}, top {top}: {within / seen:f}")


def _open(project: Project, key: str, top: int) -> Classifier:
    call, network = project.call, project.network
    network.check_classifier()
    count, file = network.last.output.size, project.file(key, _LABELS)
    if len(names := read_names(file)) < count:
        raise YoloError(f"it has {len(names)} names, but the cfg has {count} classes.", file)
    if not (listed := project.data.get("top", "1")).isdecimal() or len(listed) > 9:
        raise YoloError(f"top must be a whole number, not {listed[:20]!r}.", call.data)
    top = min(top or int(listed), count)
    opened = Classifier(
        call.cfg, weights=call.weights, names=names[:count], top=top, device=call.device
    )
    settle_memory()
    return opened


def _leaves(project: Project, classifier: Classifier) -> Array:
    """Flag the classes that can be an answer: of a tree, its leaves or those that are listed."""
    numbers, parents = np.arange(len(classifier.names)), classifier.model.description.parents
    if not parents or "leaves" not in project.data:
        return np.isin(numbers, parents or (), invert=True)
    listed = {line for _, line in read_lines(project.file("leaves"))}
    return np.array(
        [line.split()[0] in listed for _, line in read_lines(classifier.model.files[-1]) if line]
    )
