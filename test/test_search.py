"""The search of the ground in windows: on labels with no pixels, and then on real ones."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from flights import fly, score, score_model, unrendered_flight
from support import SIZE_PX, Aircraft, camera_info, casa, model_of, sprayed_near
from test_detector import canopy_with

from casa_perception.inference.cells import no_boxes
from casa_perception.inference.crew import Crew
from casa_perception.inference.detector import Detector, Seen
from casa_perception.inference.model_file import read_model
from casa_perception.inference.pixels import Frame
from casa_perception.inference.windows import Windows
from casa_perception.replay.flight_log import FlightLog
from casa_perception.replay.player import USUAL_TIMING, Observer, Replay, Timing
from casa_perception.searching.reach import reach, search_lines
from casa_perception.settings.declaration import Settings
from casa_perception.simulation.flight import FlightPlan
from casa_perception.simulation.ground import Plant
from casa_perception.simulation.ground_plan import GroundPlan
from casa_perception.simulation.simulator import Simulator
from casa_perception.stamps import seconds
from casa_perception.world.geometry import Mount
from casa_perception.world.inputs import Input
from casa_perception.world.lens import Lens

PLANTS = model_of(leaf_spot="target").model_copy(update={"ground_mm_per_px": (2.0, 7.0)})
WITH_BEES = model_of(leaf_spot="target", bee="protected").model_copy(
    update={"ground_mm_per_px": (2.0, 4.0)}
)
CAMERA_4K = {"frame_px": (3840, 2160), "frame_rate_hz": 15}


class Frames(Observer):
    def __init__(self):
        self.taken, self.unseen_m2 = [], []

    def on_command(self, command, state):
        self.unseen_m2.append(state.counts.unseen_m2)

    def on_frame(self, image, seen, placed, now_s):
        self.taken.append((seen, placed))

    def searched(self):
        return [(s.windows, p.viewpoint) for s, p in self.taken if s.windows and s.was_searched]


@cache
def labelled(tilt_deg=15, **plan):
    rig = Settings(camera_tilt_deg=tilt_deg)
    return fly(Simulator(FlightPlan(**{"seed": 3, "seconds": 5} | plan), rig), rig.cameras, None)


def flown(events, model=PLANTS, timing=USUAL_TIMING, **settings):
    frames = Frames()
    return score(events, Settings(armed=True, **settings), model, [frames], timing), frames


@pytest.mark.parametrize(
    ("plan", "settings", "most_windows_per_m"),
    [
        ({}, {}, 2.5),
        (CAMERA_4K | {"heading_deg": 40}, {"ground_mm_per_px": 1.1}, 25),
        ({"speed_m_s": 2, "height_m": 4, "leg_m": 5, "seconds": 8, "seed": 1}, {}, 6),
        ({"speed_m_s": 8, "frame_rate_hz": 60, "wind_m_s": 4, "seconds": 3}, {}, 4),
        ({"tilt_deg": 45}, {"camera_tilt_deg": 45}, 3),
    ],
    ids=["reference", "4K", "turning", "fast", "tilted"],
)
def test_windows_at_the_scale_hit_what_whole_frames_do(plan, settings, most_windows_per_m):
    events = labelled(**plan)
    whole = flown(events, **settings | {"ground_mm_per_px": 0})[0]
    result, frames = flown(events, **settings)
    assert result["hits"] >= whole["hits"] - 1 and whole["hits"] >= 4 and not whole["windows"]
    metres = result["hectares"] * 1e4 / 2
    assert 0 < result["windows"] <= most_windows_per_m * metres
    assert (
        result["unseen_m2"] < 2 * 1.5 + 0.01 * 2 * metres
    )  # It starts over ground that it never saw.
    for windows, viewpoint in frames.searched():
        rims = viewpoint.rims(windows.boxes)
        mm_per_px = 1e3 * np.hypot(*(rims[:, 6] - rims[:, 4]).T) / windows.zoomed_px[:, 0]
        assert mm_per_px == pytest.approx(settings.get("ground_mm_per_px", 4.5), rel=0.1)
        assert (windows.zoomed_px <= (640, 384)).all() and (windows.boxes >= 0).all()
        assert (windows.boxes[:, 2:] <= viewpoint.size_px).all()


def test_frames_between_looks_are_never_opened_and_the_guard_keeps_its_pace():
    frames = flown(labelled())[1].taken[10:]
    is_examined = np.array([seen.windows.is_examined for seen, _ in frames])
    assert is_examined.mean() < 0.4
    guarded_s = [seen.stamp_s for seen, placed in frames if placed.is_for_guard]
    assert np.diff(guarded_s).max() < 0.11


def test_short_of_time_it_gives_up_second_looks_and_then_counts_unseen_ground():
    events, fine = labelled(**CAMERA_4K), {"ground_mm_per_px": 1.1}
    (easy, _), (tight, told), (short, _) = (
        flown(events, timing=Timing(each_s, each_s), **fine) for each_s in (0.003, 0.0085, 0.025)
    )
    once_under_way_m2 = tight["unseen_m2"] - told.unseen_m2[len(told.unseen_m2) // 4]
    assert tight["windows"] < easy["windows"] and once_under_way_m2 < 0.3
    assert short["unseen_m2"] > 0.25 * short["hectares"] * 1e4
    assert short["frames"]["camera"]["skipped"] == 0 and short["hits"] > 0


def test_frames_that_come_in_bursts_cost_windows_no_more_hits_than_whole_frames():
    rng, silent_until_s, events = np.random.default_rng(0), 0, []
    for event in labelled(seconds=12):
        if event.kind is not Input.IMAGE or event.time_s > silent_until_s:
            events.append(event)
            if event.kind is Input.IMAGE and rng.random() < 0.15:
                silent_until_s = event.time_s + rng.uniform(0.05, 0.3)
    whole, windows = flown(events, ground_mm_per_px=0)[0], flown(events)[0]
    assert windows["hits"] >= whole["hits"] > 15


def test_a_wrong_scale_is_named():
    assert not flown(labelled())[0]["scale_objections"]
    (coarse,) = flown(labelled(), ground_mm_per_px=2)[0]["scale_objections"]
    assert "the camera gives 3." in coarse and "searched at 2," in coarse
    fine = PLANTS.model_copy(update={"ground_mm_per_px": (2.0, 4.0)})
    (whole,) = flown(labelled(), fine, ground_mm_per_px=0)[0]["scale_objections"]
    assert "whole frames show the network 6." in whole and "made for 2 to 4" in whole
    printed = casa("check", "--offline", "--model", "weeds", "--height", 5, "--frame", 640, 360)
    assert "searched at 4.5 mm per pixel" in printed and "the camera gives 11.3 mm" in printed


class Searching(Aircraft):
    """Its detector finds only what lies in a window. `may_search` can refuse a window."""

    def __init__(self, things, model=WITH_BEES, **settings):
        super().__init__(things, model=model, **settings)
        self.may_search, self.offered = lambda windows: True, []
        add = self.pipeline.add_detections

        def in_windows(camera, seen, now_s):
            windows = self.pipeline.offer_frame(camera, seen.stamp_s, SIZE_PX, now_s)
            self.offered.append(windows)
            if windows is None:
                return add(camera, seen, now_s)
            if not self.may_search(windows):
                windows = windows._replace(boxes=windows.boxes[:0], zoomed_px=windows.zoomed_px[:0])
            found = seen.found[windows.hold_centres(seen.found.boxes)]
            return add(camera, seen._replace(found=found, windows=windows, detect_s=0.002), now_s)

        self.pipeline.add_detections = in_windows


def fly_to(aircraft, x_m):
    aircraft.fly((x_m - aircraft.position[0]) / aircraft.speed_m_s)


def test_a_bee_that_lands_after_the_first_looks_still_vetoes():
    alone, visited = (Searching([(8, 0.25)], speed_m_s=2) for _ in range(2))
    for aircraft in (alone, visited):
        fly_to(aircraft, 7.1)
    visited.things.append((8.1, 0.9, 1, 0.3))
    for aircraft in (alone, visited):
        fly_to(aircraft, 10)
    assert sprayed_near(alone, 8) and not alone.unsprayed()
    assert not visited.doses and visited.unsprayed() == {"vetoed": 1}


def test_a_pulse_is_withheld_and_counted_unless_its_surroundings_are_searched_again():
    def seen_once(model):
        aircraft = Searching([(8, 0.25)], model, speed_m_s=2, confirm_frames=1)
        aircraft.may_search = lambda windows: not aircraft.pipeline.snapshot().track_count
        fly_to(aircraft, 10)
        return aircraft

    protecting = seen_once(WITH_BEES)
    assert not protecting.pulses() and protecting.unsprayed() == {"not_searched_again": 1}
    assert sprayed_near(seen_once(PLANTS), 8)


@pytest.mark.parametrize(
    ("frame_rate_hz", "window_s", "settings"),
    [
        (15, 0.003, {"ground_mm_per_px": 1.45}),
        (7, 0.003, {"ground_mm_per_px": 1.25, "max_frame_age_s": 1}),
        (7, 0.012, {"ground_mm_per_px": 1.6, "max_frame_age_s": 2}),
    ],
    ids=["quick frames", "slow frames", "new ground takes half of the windows"],
)
def test_a_last_look_that_takes_several_frames_begins_in_time(frame_rate_hz, window_s, settings):
    model = WITH_BEES.model_copy(update={"input_width_px": 320, "input_height_px": 320})
    plan = FlightPlan(seconds=6, speed_m_s=1.5, frame_px=(3840, 2160), frame_rate_hz=frame_rate_hz)
    simulator = Simulator(plan, Settings())
    simulator.ground.plants[:] = [Plant(x_m, 0.2, 0.015, "leaf_spot") for x_m in (3.5, 7)]
    events = fly(simulator, Settings().cameras, None)
    summary = flown(events, model, Timing(window_s=window_s), **settings)[0]
    assert summary["hits"] == 2 and not summary["unsprayed"]


def test_the_check_says_when_the_last_look_takes_too_long():
    def verdicts(window_s, wind, **given):
        settings, model = Settings(**given), read_model("pests").info
        camera = Lens.pinhole((3840, 2160), 70), Mount.of_camera(settings, 0), (3840, 2160)
        can = reach(settings, model, *camera, 3.0, 0.05, 0.1, wind)
        return [verdict for verdict, _ in search_lines(can, window_s, settings)]

    breeze = np.array([0.0, 2.0])
    assert verdicts(0.003, breeze) == ["note"]
    assert verdicts(0.003, None) == verdicts(0.006, breeze) == ["note", "FIX"]
    assert verdicts(0.006, breeze, max_frame_age_s=1) == ["note"]
    unprotected = {"bee": 1, "wasp": 1, "earthworm": 1}
    assert verdicts(0.006, breeze, class_rate_l_ha=unprotected) == ["note"]


def test_whole_frames_are_searched_without_a_pose_and_on_the_ground():
    aircraft = Searching([], PLANTS)
    assert aircraft.pipeline.offer_frame(0, aircraft.now_s, SIZE_PX, aircraft.now_s) is None
    aircraft.fly(0.5)
    assert aircraft.offered[-1] is not None
    landed = Searching([], PLANTS, crop_height_m=2.5)
    landed.fly(0.5)
    assert set(landed.offered) == {None}


def test_after_a_jump_all_ground_is_new():
    aircraft = Searching([], PLANTS, speed_m_s=1)
    aircraft.fly(1)
    assert sum(len(windows.boxes) for windows in aircraft.offered[-10:]) == 0
    aircraft.position[0] -= 0.6
    aircraft.fly(0.2)
    assert sum(len(w.boxes) for w in aircraft.offered[-5:] if w is not None) > 0


def test_a_second_camera_does_not_search_what_the_first_has():
    one, two = Searching([], PLANTS), Searching([], PLANTS, cameras=("a", "b"))
    for aircraft in (one, two):
        aircraft.fly(2)
    runs = [aircraft.pipeline.snapshot().counts.network_runs for aircraft in (one, two)]
    assert 5 < runs[0] <= runs[1] <= runs[0] + 2


def test_a_fisheye_leaves_no_ground_unseen():
    aircraft = Searching([], PLANTS)
    info = camera_info(focal_px=500, distortion_model="equidistant", d=np.array([0.05, 0, 0, 0]))
    aircraft.pipeline.add(Input.CAMERA_INFO, info, aircraft.now_s)
    aircraft.fly(1)
    at_first_m2 = aircraft.pipeline.snapshot().counts.unseen_m2
    assert aircraft.fly(2).hold is None
    assert aircraft.pipeline.snapshot().counts.unseen_m2 == at_first_m2


def test_a_frame_that_was_passed_over_does_not_keep_a_camera_alive():
    aircraft = Searching([], PLANTS)
    aircraft.fly(1)
    passed_over = next(w for w in aircraft.offered if w is not None and not w.is_examined)
    aircraft.silent.add("camera")
    for _ in range(30):
        seen = Seen(aircraft.now_s, SIZE_PX, no_boxes(), windows=passed_over)
        type(aircraft.pipeline).add_detections(aircraft.pipeline, 0, seen, aircraft.now_s)
        command = aircraft.fly(0.02)
    assert str(command.hold).startswith("stale_camera")


def test_a_picture_that_is_sent_twice_is_never_placed_by_its_second_stamp():
    rig, detector = Settings(armed=True, ground_mm_per_px=6), Detector()
    events = unrendered_flight(Simulator(FlightPlan(seconds=1.5), rig), rig.cameras)
    repeats, frames = set(), Frames()
    images = [index for index, event in enumerate(events) if event.kind is Input.IMAGE]
    for first, second in zip(images[::2], images[1::2], strict=False):
        image, header = events[first].message.make(), events[second].message.header
        events[first] = events[first]._replace(message=image)
        events[second] = events[second]._replace(message=replace(image, header=header))
        repeats.add(seconds(header.stamp))
    Replay(rig, detector.info, detector.see, None, [frames]).run(events[: images[-1]])
    placed_s = {seen.stamp_s for seen, placed in frames.taken if placed.viewpoint}
    assert len(placed_s) > 8 and not placed_s & repeats


def test_copies_of_the_network_find_what_one_does(detector):
    picture = canopy_with([(300, 200, 60), (640, 360, 50), (1000, 500, 70)])
    boxes = np.array([(x, y, x + 720, y + 400) for x in (0, 560) for y in (0, 320)])
    windows = Windows(boxes, np.tile((640, 356), (4, 1)))
    copies = [Detector(threads=1).networks for _ in range(2)]
    alone, together = (
        Crew(backends).search(Frame(picture, False), windows, 0.3)
        for backends in ([detector.networks], copies)
    )
    assert together.boxes == pytest.approx(alone.boxes, abs=0.1)
    centres = (together.boxes[:, :2] + together.boxes[:, 2:]) / 2
    assert np.sort(centres, axis=0) == pytest.approx(
        np.array([(300, 200), (640, 360), (1000, 500)]), abs=8
    )


def test_small_real_weeds_are_confirmed_in_windows_and_not_in_whole_frames(potato):
    where = GroundPlan(photos=potato, mm_per_px=1.1)
    plan = FlightPlan(seconds=1, exposure_s=5e-4, encoding="bayer", **CAMERA_4K)
    simulator = Simulator(plan, Settings(), where)
    events = unrendered_flight(simulator, ["camera"])
    events = events[: len(events) * 2 // 3]
    for event in events:
        if event.kind is Input.IMAGE:
            event.message.make = cache(event.message.make)
    # The ground that comes into view during so short a flight.
    weeds = np.array([plant[:2] for plant in simulator.ground.plants if plant.class_name == "weed"])
    weeds = weeds[(np.abs(weeds - (2.7, 0)) < (0.6, 1)).all(1)]

    def found_share(mm_per_px):
        log, rig = FlightLog(), Settings(armed=True, model="weeds", ground_mm_per_px=mm_per_px)
        score_model(events, rig, [log])
        tracks = log.tracks()
        targets = tracks["point"][tracks["is_confirmed"] & (tracks["class_id"] < 2)]
        return (np.linalg.norm(weeds[:, None] - targets, axis=2) < 0.06).any(1).mean()

    assert len(weeds) > 15 and found_share(1.1) > 0.75 and found_share(0) < 0.4


def test_a_bayer_bag_is_replayed_in_windows_and_reports_unseen_ground(tmp_path):
    camera = "--frame", 960, 540, "--fps", 20, "--encoding", "bayer"
    casa("simulate", tmp_path / "bag", "--seconds", 2, *camera)
    (tmp_path / "rig.yaml").write_text("/**:\n  ros__parameters:\n    ground_mm_per_px: 2.0\n")
    outputs = "--config", tmp_path / "rig.yaml", "--json", tmp_path / "r.json"
    printed = casa("replay", tmp_path / "bag", *outputs, "--window-time", 0.2, "--latency", 0.2)
    result = json.loads((tmp_path / "r.json").read_text())
    assert read_model("leaf-spot").info.ground_mm_per_px is None and result["windows"] > 5
    assert f"{result['unseen_m2']:.0f} m² passed under the boom unseen" in printed
    assert "The scale was wrong for camera: the camera gives 4." in printed
