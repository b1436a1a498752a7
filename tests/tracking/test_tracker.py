"""Tracking, online and with hindsight. Most cases are faults that other trackers' users report."""

import gc
from collections import deque
from dataclasses import replace

import numpy as np
import pytest
from scenes import film, follow, frame, ids, thing

from yolocli import Tracker, YoloError
from yolocli.tracking.hindsight import Hindsight


@pytest.fixture(params=["online", "hindsight"])
def make(request):
    def make(**options):
        tracker = Tracker(**options)
        return tracker if request.param == "online" else Hindsight(tracker)

    return make


def test_a_box_has_no_id_until_it_is_confirmed_and_then_ids_have_no_gaps():
    shown = [[thing(100 + 3 * n, 100), thing(50 + 65 * n, 200 + n % 2 * 200)] for n in range(9)]
    shown += [[thing(127 + 3 * n, 100), thing(500, 50 + n)] for n in range(5)]
    results, _ = follow(Tracker(), film(shown))
    assert [found.track_id for found in results[0].detections] == [None, None]
    assert [found.track_id for found in results[8].detections] == [1, None]
    assert [found.track_id for found in results[-1].detections] == [1, 2]
    assert results[0].to_dict()["detections"][0]["track_id"] is None


def test_a_detection_keeps_its_box_and_still_unpacks_into_four():
    results, _ = follow(Tracker(), film([[thing(100 + n * n, 100)] for n in range(4)]))
    assert tuple(results[-1].detections[0]) == (0, "car", 0.9, (89, 60, 129, 100))


def test_two_that_pass_each_other_keep_their_ids(make):
    shown = [[thing(100 + 5 * n, 200), thing(500 - 5 * n, 205)] for n in range(80)]
    results, _ = follow(
        make(), film([things[: 1 if 37 < n < 43 else 2] for n, things in enumerate(shown)])
    )
    first, last = (sorted(results[n].detections, key=lambda found: found.box) for n in (5, -1))
    assert [found.track_id for found in first] == [found.track_id for found in reversed(last)]
    assert ids(results) == {1, 2}


@pytest.mark.parametrize("rate", [10, 30])
@pytest.mark.parametrize("speeds", [(0, 4), (4, 0), (3, -3), (0, 2, -2, 0)])
def test_a_sudden_start_stop_or_turn_keeps_the_id(make, rate, speeds):
    """The speeds are in box widths a second, and each lasts for two."""
    xs = 100 + np.cumsum(np.repeat(speeds, 2 * rate)) * 40 / rate
    assert ids(follow(make(), film([[thing(x, 100)] for x in xs], rate))[0]) == {1}


def test_a_car_that_becomes_a_truck_keeps_its_id_and_the_vote_names_it(make):
    shown = [
        [thing(100 + 3 * n, 100, "truck" if n < 5 or n % 7 == 0 else "car")] for n in range(40)
    ]
    results, events = follow(make(), film(shown))
    assert (ids(results), results[35].detections[0].name, events[-1].name) == ({1}, "car", "car")


def test_by_class_no_id_passes_between_classes(make):
    shown = [[thing(100 + 3 * n, 100, "truck" if n < 20 else "car")] for n in range(40)]
    assert ids(follow(make(by_class=True), film(shown))[0]) == {1, 2}


def test_a_car_box_and_a_truck_box_on_one_vehicle_are_one_track(make):
    shown = [[thing(100 + 3 * n, 100), thing(102 + 3 * n, 101, "truck", 0.8)] for n in range(30)]
    results, _ = follow(make(), film(shown))
    assert (ids(results), [found.name for found in results[-1].detections]) == ({1}, ["car"])


def test_a_box_on_a_part_of_an_object_is_no_track(make):
    shown = [[thing(200, 300, side=100), thing(200, 270, score=0.6, side=40)]] * 50
    assert ids(follow(make(), film(shown))[0]) == {1}


def test_weak_boxes_continue_a_track_but_begin_none(make):
    scores = [0.9] * 20 + [0.15] * 100 + [0.9] * 20
    shown = [
        [thing(50 + 3 * n, 100, score=s), thing(300, 400, score=0.2)] for n, s in enumerate(scores)
    ]
    results, _ = follow(make(), film(shown))
    assert [(found.track_id, found.score) for found in results[70].detections] == [(1, 0.15)]
    assert ids(results) == {1}


@pytest.mark.parametrize(("score", "threshold"), [(0.3, 0.25), (0.05, 0.03)])
def test_a_model_with_low_scores_is_tracked_too(make, score, threshold):
    shown = [[thing(100 + 3 * n, 100, score=score)] for n in range(40)]
    results, _ = follow(make(threshold=threshold), film(shown))
    assert results[20].detections[0].track_id == 1


@pytest.mark.parametrize("kept", [range(0, 200, 8), [n * n // 4 for n in range(2, 29)]])
def test_skipped_frames_do_not_lose_a_track(make, kept):
    frames = [frame(n, [thing(30 + 3 * n, 100), thing(610 - 3 * n, 300)]) for n in kept]
    assert ids(follow(make(), frames)[0]) == {1, 2}


@pytest.mark.parametrize("rate", [5, 25, 100])
@pytest.mark.parametrize(("gap", "tracks"), [(1.5, {1}), (5, {1, 2})])
def test_a_lost_track_is_kept_for_seconds_however_many_frames_they_hold(make, rate, gap, tracks):
    seen, unseen = [[thing(100, 100)]] * 2 * rate, [[]] * round(gap * rate)
    assert ids(follow(make(), film(seen + unseen + seen, rate))[0]) == tracks


def test_lost_can_be_long_enough_for_a_parked_car_that_was_hidden(make):
    seen = [[thing(100, 100)]] * 50
    assert ids(follow(make(lost=30), film(seen + [[]] * 500 + seen))[0]) == {1}


def test_a_break_in_the_stream_ends_the_tracks_though_no_frame_came(make):
    frames = [frame(n, [thing(100, 100)]) for n in (*range(50), *range(5000, 5050))]
    assert ids(follow(make(), frames)[0]) == {1, 2}


def test_empty_frames_advance_the_clock():
    results, _ = follow(Tracker(), film([[thing(100, 100)]] * 5 + [[]] * 60))
    ((vanish,),) = (result.events for result in results[5:] if result.events)
    assert (vanish.event, vanish.frame, results[55].events) == ("vanish", 4, [vanish])


def test_frames_need_times_that_do_not_fall():
    tracker, image = Tracker(), replace(frame(0, []), time=None)
    assert tracker.update(image, time=3).time == 3
    for bad in image, frame(1, []):
        with pytest.raises(YoloError, match="times that do not fall"):
            tracker.update(bad)


def test_hindsight_fills_a_gap_joins_its_sides_and_begins_at_the_first_frame():
    shown = [[] if 300 <= n < 375 else [thing(20 + n * 0.8, 100)] for n in range(700)]
    results, _ = follow(Hindsight(Tracker()), film(shown))
    assert [[found.track_id for found in result.detections] for result in results] == [[1]] * 700
    lefts = [result.detections[0].box[0] for result in results]
    np.testing.assert_allclose(lefts, np.arange(700) * 0.8, atol=0.1)
    assert [result.frame for result in results] == list(range(700))


def test_hindsight_steadies_boxes():
    random = np.random.default_rng(0)
    shown = [[thing(50 + n + random.normal(0, 3), 100)] for n in range(500)]
    results, _ = follow(Hindsight(Tracker()), film(shown))
    assert np.std([result.detections[0].box[0] - result.frame for result in results]) < 1.5


def test_memory_does_not_grow_with_the_video(make):
    tracker, counts = make(lines=["a=300,0,300,480"], zones=["b=0,0,200,480"]), []

    def frames():
        for n in range(4001):
            if n in (1000, 4000):
                gc.collect()
                counts.append(len(gc.get_objects()))
            yield frame(n, [thing(20 + n % 100 * 6, 100), thing(300, 400)], rate=10)

    deque(tracker.follow(frames()), maxlen=0)
    assert counts[1] - counts[0] < 600  # That much is the frames that wait.


def test_only_a_score_above_its_classs_threshold_begins_a_track():
    things = [
        thing(100, 100, "car", 0.6),
        thing(300, 100, "truck", 0.2),
        thing(500, 100, "person", 0.6),
    ]
    results, _ = follow(Tracker(class_thresholds={0: 0.7, 1: 0.1}), film([things] * 40))
    assert {found.name for found in results[-1].detections} == {"truck", "person"}
