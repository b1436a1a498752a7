"""`--precision`. The speeds are dictated, so that the choices do not depend on the machine."""

import json
import os
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from clips import make_clip
from helpers import has_twin, records, rows_of, stand_in_for_the_gpu
from labelsets import run
from PIL import Image

from yolocli import Detector, YoloError
from yolocli.tuning import agreement, choice, trials
from yolocli.tuning.sample import sample_of_files

pytestmark = pytest.mark.usefixtures("empty_cache")


def scene(seed, light=1.0):
    """Return coloured blocks, which differ from seed to seed as photographs do."""
    random = np.random.default_rng(seed)
    blocks = random.integers(0, 256, (4, 4, 3)) * random.uniform(0.6, 1) * light
    return np.uint8(blocks.repeat(12, axis=0).repeat(16, axis=1))


def folder(name, pictures):
    os.mkdir(name)
    for number, pixels in enumerate(pictures):
        Image.fromarray(pixels).save(f"{name}/{number:03}.png")
    return name


def scenes(name, count=70, first=0, light=1.0):
    return folder(name, [scene(seed, light) for seed in range(first, first + count)])


@pytest.fixture(autouse=True)
def calibrations(model, tmp_path, monkeypatch):
    """Only ONNX Runtime is installed, and int8 is twice as fast."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("YOLOCLI_MODEL", str(model))
    monkeypatch.setattr(choice, "find_spec", lambda _: None)
    monkeypatch.setattr(agreement.Reference, "speed_up", lambda *_: 2.0)
    monkeypatch.setattr(trials, "calibrate", spy := Mock(wraps=trials.calibrate))
    return spy


def fast(*arguments, command="detect"):
    """Return the precision that the command says that it has taken, and its outcome."""
    done = run(command, *arguments, "--precision", "fast", "--threshold", 0.7)
    assert done.exit_code == 0, done.stderr
    return done.stderr.partition("Running in ")[2].split()[0], done


def test_it_takes_int8_says_so_and_remembers(calibrations):
    precision, first = fast(scenes("a"), "--nms", 1)
    assert (precision, "2.0x the speed" in first.stderr) == ("int8", True)
    assert fast("a", "--nms", 1)[1].stdout == first.stdout
    assert fast(scenes("alike", count=5, first=100))[0] == "int8"
    assert calibrations.call_count == 1
    exact = run("detect", "a", "--nms", 1, "--threshold", 0.65).stdout
    ours, theirs = ([rows_of(r["detections"]) for r in records(t)] for t in (first.stdout, exact))
    twins = np.concatenate([has_twin(*pair, 3, 0.05) for pair in zip(ours, theirs, strict=True)])
    assert len(twins) > 70
    assert twins.mean() > 0.95


def test_it_stays_in_fp32_where_int8_is_no_faster(monkeypatch, calibrations):
    monkeypatch.setattr(agreement.Reference, "speed_up", lambda *_: 1.05)
    precision, done = fast(scenes("a"))
    assert (precision, done.stdout) == ("fp32", run("detect", "a", "--threshold", 0.7).stdout)
    assert (fast("a")[0], calibrations.call_count) == ("fp32", 1)


def test_int8_that_disagrees_is_declined_or_refused(monkeypatch):
    monkeypatch.setattr(agreement, "_share", lambda _: 0.8)
    assert fast(scenes("a"))[0] == "fp32"
    done = run("detect", "a", "--precision", "int8")
    assert (done.exit_code, done.stdout, "agrees too little" in done.stderr) == (1, "", True)


def test_a_small_job_is_not_held_up_by_a_calibration(calibrations):
    assert (fast(scenes("a", count=30))[0], calibrations.call_count) == ("fp32", 0)


def test_black_frames_at_the_start_take_no_part(calibrations):
    pictures = [scene(0, light=0)] * 150 + [scene(seed) for seed in range(70)]
    assert fast(folder("a", pictures))[0] == "int8"
    fitted = [picture() for picture in calibrations.call_args.args[4]]
    assert len(fitted) >= 20
    assert all(pixels.any() for pixels in fitted)


def test_a_black_job_leaves_nothing_that_spoils_the_next(calibrations):
    precision, done = fast(folder("black", [scene(0, light=0)] * 70))
    assert (precision, "See --calibration" in done.stderr) == ("fp32", True)
    assert (fast(scenes("a"))[0], calibrations.call_count) == ("int8", 1)


def test_a_calibration_serves_only_images_that_look_like_its_own(calibrations):
    fast(scenes("night", light=0.1))
    assert fast(scenes("few", count=9))[0] == "fp32"
    assert (fast(scenes("day"))[0], calibrations.call_count) == ("int8", 2)
    assert (fast("night")[0], calibrations.call_count) == ("int8", 2)


def test_one_cameras_frames_do_not_vouch_for_another_scene(calibrations):
    frames = [scene(0) | np.uint8(n % 2) for n in range(70)]
    assert fast(folder("camera", frames))[0] == "int8"
    assert fast(folder("other", [scene(1)] * 3))[0] == "fp32"
    detector = Detector(precision="fast")  # Anything may follow its first images.
    detector.detect(frames)
    assert (detector.precision, calibrations.call_count) == ("fp32", 1)


def test_a_resumed_job_keeps_its_precision(monkeypatch):
    few, many = scenes("few", count=3), scenes("many")
    assert fast(few, "-o", "began-exact", "--resume")[0] == "fp32"
    assert fast(many, "-o", "began-fast", "--resume")[0] == "int8"
    assert fast(few, many, "-o", "began-exact", "--resume")[0] == "fp32"
    shutil.rmtree(os.environ["YOLOCLI_CACHE"])
    monkeypatch.setattr(agreement.Reference, "speed_up", lambda *_: 0.5)
    precision, done = fast(many, few, "-o", "began-fast", "--resume")
    assert (precision, done.stderr.count("Running in")) == ("int8", 1)
    assert len(records(Path("began-fast").read_text())) == 73
    refused = run("detect", many, "--threshold", 0.7, "-o", "began-fast", "--resume")
    assert "it was made with --precision int8" in refused.stderr


def test_a_job_that_starts_again_chooses_again():
    assert fast(scenes("few", count=3), "-o", "out", "--resume")[0] == "fp32"
    assert fast(scenes("many"), "-o", "out", "--resume", "--force", "--nms", 0.5)[0] == "int8"


def test_images_of_one_name_are_sampled_from_end_to_end():
    sample = sample_of_files(f"camera/{number:04}/frame.jpg" for number in range(1000))
    numbers = [int(picture.args[0].split("/")[1]) for picture in sample.pictures]
    assert (sample.images, 400 < np.mean(numbers) < 600) == (1000, True)


def test_a_video_that_cannot_be_sampled_to_its_end_is_not_calibrated_on(calibrations):
    clip = make_clip("in.h264", range(0, 100 * 40, 40), pixels=scene)
    assert (fast(clip, command="video")[0], calibrations.call_count) == ("fp32", 0)


def test_calibration_images_in_another_light_are_set_aside(calibrations):
    done = fast(scenes("day"), "--calibration", scenes("night", light=0.1))[1]
    assert "unlike the job's, so they are not used" in done.stderr
    assert max(picture().max() for picture in calibrations.call_args.args[4]) > 200


@pytest.mark.parametrize(("given", "said"), [("nope", "nope: No such file"), ("-", "not stdin")])
def test_calibration_images_must_be_there(given, said):
    done = run("detect", scenes("a", count=1), "--precision", "int8", "--calibration", given)
    assert (bool(done.exit_code), done.stdout, said in done.stderr) == (True, "", True)


def test_a_job_without_objects_is_searched_for_them_only_once(monkeypatch):
    monkeypatch.setattr(agreement, "_CONFIDENT", 2)
    assert ["Looking for" in fast(job)[1].stderr for job in (scenes("a"), "a")] == [True, False]


def test_a_damaged_memory_is_made_again(calibrations):
    expected = fast(scenes("a"))[1].stdout
    (file,) = Path(os.environ["YOLOCLI_CACHE"]).glob("compiled/*/*.npz")
    data = file.read_bytes()
    for damaged in data[:-100], data[:900] + b"oops" + data[904:], b"":
        for file in Path(os.environ["YOLOCLI_CACHE"]).glob("compiled/*/*.npz"):
            file.write_bytes(damaged)
        assert fast("a")[1].stdout == expected
    assert calibrations.call_count == 4


def test_an_unreadable_image_is_reported_once_and_the_rest_go_on():
    Path(scenes("a"), "bad.jpg").touch()
    done = run("detect", "a", "--precision", "fast")
    assert (done.exit_code, done.stderr.count("bad.jpg"), len(records(done.stdout))) == (1, 1, 70)
    assert "Running in int8" in done.stderr


def test_a_video_is_sampled_from_end_to_end(calibrations):
    def pixels(index):
        return scene(index, light=index >= 100)

    clip = make_clip("in.mp4", range(0, 300 * 40, 40), pixels=pixels)
    precision, done = fast(clip, command="video")
    assert (precision, len(records(done.stdout))) == ("int8", 300)
    assert (fast(clip, "--end", 3, command="video")[0], calibrations.call_count) == ("fp32", 1)


def test_eval_scores_the_precision_that_it_is_given():
    run("detect", scenes("a"), "--format", "darknet", "-o", "a", "--threshold", 0.7)
    reports = [
        json.loads(run("eval", "a", "--precision", name).stdout) for name in ("fp32", "fast")
    ]
    assert reports[0] != reports[1]
    assert reports[1]["map"] > 0.8 * reports[0]["map"] > 0


def test_tiles_are_what_a_tiled_job_is_calibrated_on(calibrations):
    large = np.vstack([np.hstack([scene(9 * y + x) for x in range(7)]) for y in range(7)])
    assert fast(folder("a", [large]), "--tile-size", 64)[0] == "int8"
    assert len({picture().tobytes() for picture in calibrations.call_args.args[4]}) > 20


def test_a_detector_decides_on_its_first_images_or_on_its_calibration():
    detector = Detector(precision="fast")
    assert (detector.precision, detector.engine) == ("fast", "auto")
    detector.detect(scene(1))
    assert (detector.precision, detector.engine, detector.device) == ("fp32", "onnxruntime", "cpu")
    detector = Detector(precision="fast")
    detector.detect([scene(seed) for seed in range(70)])
    assert detector.precision == "int8"
    detector = Detector(precision="fast", calibration=scenes("a", count=40))
    assert len(list(detector.stream(map(scene, range(3))))) == 3
    assert detector.precision == "int8"


def test_int8_needs_images_unless_it_can_see_the_whole_job():
    with pytest.raises(YoloError, match="Give them with --calibration"):
        Detector(precision="int8").detect(scene(1))
    assert "Running in int8" in run("detect", scenes("a", count=2), "--precision", "int8").stderr
    assert fast("a")[0] == "fp32"  # So little is not remembered.


def test_an_export_keeps_its_own_precision(model, calibrations):
    run("export", "--precision", "int8", "--calibration", scenes("a"), "-o", "small.onnx")
    assert (fast("a", "-m", "small.onnx")[0], calibrations.call_count) == ("int8", 0)
    assert run("detect", "a", "-m", "small.onnx", "--precision", "int8").exit_code == 0
    assert "fixed in int8" in run("detect", "a", "-m", "small.onnx", "--precision", "fp16").stderr


def test_on_a_gpu_it_takes_fp16(monkeypatch):
    stand_in_for_the_gpu(monkeypatch)
    assert fast(scenes("a", count=3), "--device", "cuda")[0] == "fp16"
