"""Every setting, declared once with its unit, range and help.

The ROS parameters, the checks, `--config` and docs/settings.md all come from `Settings`.
"""

from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)
from pydantic.fields import FieldInfo

MAX_HORIZON_S = 0.3
_MIN_PWM_HZ = 5


def listed(value: Any) -> Any:
    return value if isinstance(value, str) or hasattr(value, "__len__") else [value]


def _each(
    default: Any, low: float, high: float, text: str, live: bool = False, **checks: Any
) -> Any:
    """A list or mapping of numbers that each lie in a range."""
    return Field(
        default, description=text, json_schema_extra={"live": live, "range": [low, high]}, **checks
    )


def number(default: Any, low: float, high: float, text: str, live: bool = False) -> Any:
    return _each(default, low, high, text, live, ge=low, le=high)


def _for_the_record(text: str) -> Any:
    return Field("", max_length=200, description=f"For the record: {text}")


Numbers = Annotated[tuple[float, ...], BeforeValidator(listed)]
Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda names: [names] if isinstance(names, str) else names)
]
# ROS cannot hold an empty list, so [""] stands for one. Recorded settings may hold null.
MoreNames = Annotated[
    Names,
    BeforeValidator(lambda names: names or ()),
    AfterValidator(lambda names: tuple(filter(None, names))),
]
Modes = Annotated[Names, AfterValidator(lambda names: tuple(name.upper() for name in names))]


def spray_modes() -> Any:
    return Field(
        ("AUTO", "GUIDED", "AUTO.MISSION", "OFFBOARD"),
        min_length=1,
        description="The flight modes in which valves may open, as MAVROS names them.",
    )


class Settings(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    model: str = Field("leaf-spot", description="A shipped model's name, or an exported file.")
    backend: Literal["auto", "tensorrt", "openvino"] = Field(
        "auto", description="`auto` is TensorRT where there is an NVIDIA GPU, else OpenVINO."
    )
    guard: bool = Field(True, description="Look for people and animals, and hold for them.")
    armed: bool = Field(False, description="Start armed. Otherwise call the `arm` service.")
    job: str = Field(
        "today",
        pattern=r"^\w[\w .-]{0,80}$",
        description="Ground is dosed once in a job. `today` is the date; `none` keeps nothing.",
    )
    product: str = Field(
        "", max_length=200, description="What is in the tank. Another product is another treatment."
    )
    authorisation_number: str = _for_the_record("the product's, from its label. Quote it.")
    product_ml_per_l: float = number(
        0.0, 0, 1000, "For the record: liquid product in a litre of mix."
    )
    product_g_per_l: float = number(
        0.0, 0, 2000, "For the record: solid product in a litre of mix."
    )
    crop_name: str = _for_the_record("the crop, or the use of the land.")
    crop_eppo_code: str = _for_the_record("its EPPO code, such as SOLTU for potatoes.")
    growth_stage: str = _for_the_record("its BBCH stage.")
    field_id: str = _for_the_record("the field's name, or its parcel number.")
    operator: str = _for_the_record("who sprays.")
    min_score: float = number(0.05, 0.001, 0.9, "The lowest score published on `detections`.")
    ground_mm_per_px: float | None = number(
        None,
        0,
        1000,
        "The scale at which the ground is searched. Default: the middle of the model's range. "
        "0 searches whole frames.",
    )
    tiles: bool = Field(
        False,
        description="Also search a whole frame in tiles of its own pixels, at a run for each.",
    )
    uncertain_folder: str = Field(
        "", description="Save the frames that the model is least sure of here, to be labelled."
    )
    uncertain_period_s: float = number(2.0, 0.2, 3600, "At most one of those in this time.")
    uncertain_max_mb: float = number(
        500.0, 0.1, 1e6, "Saving stops when that folder is this large."
    )

    cameras: Names = Field(
        ("camera",),
        min_length=1,
        max_length=8,
        description="The cameras' namespaces. Each `camera_` setting takes one value, or one each.",
    )
    image_topic: str = Field(
        "image_raw",
        pattern=r"^[A-Za-z]\w*$",
        description="Each camera's image topic. With `rect` in its name, frames are undistorted.",
    )
    image_transport: Literal["auto", "raw", "compressed"] = Field(
        "auto", description="`auto` takes that topic if it is published, else its `/compressed`."
    )
    camera_forward_m: Numbers = _each(
        (0.0,), -5, 5, "The lens, ahead of the odometry's body origin."
    )
    camera_left_m: Numbers = _each((0.0,), -20, 20, "The lens, left of the body origin.")
    camera_up_m: Numbers = _each((0.0,), -5, 5, "The lens, above the body origin.")
    camera_tilt_deg: Numbers = _each(
        (15.0,), -80, 80, "Forward from straight down. The image's top is ahead."
    )
    camera_roll_deg: Numbers = _each((0.0,), -80, 80, "The view swung to the left.")
    camera_yaw_deg: Numbers = _each(
        (0.0,), -180, 180, "The mount turned anticlockwise, seen from above."
    )
    camera_time_offset_s: Numbers = _each(
        (0.0,), -0.5, 0.5, "Added to a stamp to give mid-exposure."
    )

    nozzle_left_m: Numbers = _each(
        (0.75, 0.25, -0.25, -0.75),
        -20,
        20,
        "Each nozzle, left of the body origin. The first is nozzle 0.",
    )
    boom_forward_m: float = number(-0.3, -5, 5, "The boom, ahead of the body origin.")
    boom_up_m: float = number(0.0, -5, 5, "The boom, above the body origin.")
    nozzle_spacing_m: float = number(0.5, 0.05, 5, "The strip that one nozzle doses in full.")
    fan_width_m: float = number(0.7, 0.05, 8, "A fan on the crop, with its tapered ends.")
    fan_length_m: float = number(
        0.25, 0.02, 8, "A fan on the crop, along the flight. Equal to its width if round."
    )
    nozzle_flow_l_min: float = number(2.0, 0.01, 30, "One nozzle's flow when fully open.")
    tank_l: float | None = number(
        None, 0.1, 10_000, "What a full tank can give. Hold once that is used, until a `refill`."
    )
    valve_frequency_hz: float = number(
        20.0, 0.1, 100, "The valves' PWM frequency. An on/off valve does not use it."
    )
    valve_open_lag_s: Numbers = _each(
        (0.02,), 0, 0.5, "From switching on to flow. One value, or one per nozzle."
    )
    valve_close_lag_s: Numbers = _each(
        (0.01,), 0, 0.5, "From switching off to no flow. One value, or one per nozzle."
    )
    min_duty: float = number(
        0.4, 0.05, 1, "The lowest duty that keeps the fan's shape. 1 is an on/off valve."
    )
    command_delay_s: float = number(
        0.005, 0, 0.1, "The time a command takes to reach the controller."
    )
    horizon_s: float = number(0.25, 0.1, MAX_HORIZON_S, "How long a command stays valid.")

    carry_s: float = number(
        0.06, 0, 0.5, "Forward carry of the droplets, in metres per m/s of speed."
    )
    fall_s_per_m: float = number(0.094, 0, 0.5, "The droplets' fall time, per metre of height.")
    tilt_share: float = number(
        0.95, 0, 1.5, "How far the spray follows the aircraft's tilt. 0 falls plumb."
    )
    gust_share: float = number(
        0.25, 0, 1, "The gusts' standard deviation, as a share of the mean wind."
    )
    landing_error_m: float = number(
        0.04, 0.005, 1, "The landing point's standard deviation in still air."
    )
    margin_sigmas: float = number(
        3.3, 0, 5, "Spray this many standard deviations round a target.", True
    )
    spared_margin_sigmas: float = number(
        2.0, 0, 5, "The part of that margin which is sprayed even over a spared plant.", True
    )
    max_margin_m: float = number(0.65, 0, 3, "The most that uncertainty adds round a target.", True)

    rate_l_ha: float = number(80.0, 1, 2000, "The rate for a class that has none of its own.", True)
    max_rate_share: float = number(
        1.5, 1, 10, "No ground is given more than this many times its rate.", True
    )
    class_rate_l_ha: dict[str, float] = _each(
        {}, 0, 2000, "Rates by class name. Any class with one is a target. 0 leaves it alone.", True
    )
    class_threshold: dict[str, float] = _each(
        {}, 0.01, 1, "The mean score that confirms a track, by class. Default: the model's.", True
    )
    max_target_m: float | None = number(
        None, 0.01, 100, "Nothing longer than this is a target. Default: the model's, if any.", True
    )
    light_rate_scale: float = number(
        1.0,
        0.1,
        1,
        "The share of the rate for the lightest infestation. 1 turns severity off.",
        True,
    )
    severe_cover: float = number(
        0.05,
        0.001,
        1,
        "The share of ground within 0.5 m that targets cover where the full rate applies.",
        True,
    )
    confirm_frames: int = number(
        2, 1, 30, "Frames in which a target must reach its threshold.", True
    )
    spared_classes: MoreNames = Field(
        (), description="Classes that are never aimed at, beside those that the model spares."
    )
    protected_classes: MoreNames = Field(
        (), description="Classes that veto spray, beside those that the model protects."
    )
    veto_score: float = number(
        0.1, 0.001, 1, "One sighting of a protected class at this score vetoes.", True
    )
    protected_buffer_m: float = number(
        0.3, 0, 20, "Kept clear round a protected animal, on top of drift."
    )
    keep_out_s: float = number(
        300.0, 10, 3600, "How long the ground stays closed where an animal was seen."
    )
    keep_out_growth_m: float = number(
        1.0, 0, 10, "How far that ground widens, since the animal may wander."
    )

    no_spray_zones: str = Field("", description="A map of ground that is never sprayed.")
    field_boundary: str = Field("", description="A map of the ground that may be sprayed.")
    prescription: str = Field(
        "", description="A map of polygons whose `scale` multiplies the rate."
    )
    zone_buffer_m: float = number(
        1.0, 0, 200, "Kept clear of zones and inside the boundary, on top of drift and GNSS error."
    )

    crop_height_m: float | None = number(
        None, -500, 500, "The crop's top above the odometry's origin. Required without `range`."
    )
    range_up_m: float = number(0.0, -5, 5, "The rangefinder, above the body origin.")
    min_height_m: float = number(1.0, 0.2, 30, "Hold below this height over the crop.")
    max_height_m: float = number(5.0, 0.3, 30, "Hold above this height over the crop.")
    min_speed_m_s: float = number(0.8, 0.3, 30, "Hold below this ground speed.")
    max_speed_m_s: float = number(12.0, 0.5, 30, "Hold above this ground speed.")
    max_tilt_deg: float = number(25.0, 1, 45, "Hold above this tilt.")
    max_crab_deg: float = number(
        45.0, 5, 70, "Hold when the aircraft moves further than this to the side of its nose."
    )
    max_wind_m_s: float = number(6.0, 0, 20, "Hold above this wind.")
    max_side_lean_deg: float = number(
        15.0, 2, 45, "Hold above this steady lean to the side, whatever wind is reported."
    )
    spray_modes: Modes = spray_modes()
    max_frame_age_s: float = number(0.5, 0.05, 2, "Hold when a camera's newest frame is older.")
    max_odometry_age_s: float = number(0.2, 0.02, 1, "Hold when the newest odometry is older.")
    max_range_age_s: float = number(1.0, 0.05, 10, "Hold when `range` was there and is older.")
    max_wind_age_s: float = number(3.0, 0.05, 60, "Hold when `wind` was there and is older.")
    max_fix_age_s: float = number(2.0, 0.05, 10, "Hold when `fix` was there and is older.")

    @field_validator("job")
    @classmethod
    def _any_case(cls, job: str) -> str:
        return job.lower() if job.lower() in ("today", "none") else job

    @property
    def swath_width_m(self) -> float:
        return max(self.nozzle_left_m) - min(self.nozzle_left_m) + self.nozzle_spacing_m

    @property
    def has_maps(self) -> bool:
        return bool(self.no_spray_zones or self.field_boundary or self.prescription)

    def with_thresholds(self, thresholds: dict[str, float]) -> "Settings":
        return self.model_copy(update={"class_threshold": self.class_threshold | thresholds})

    @model_validator(mode="after")
    def _fit_together(self) -> "Settings":
        for name, field in type(self).model_fields.items():
            if isinstance(field.json_schema_extra, dict) and isinstance(
                field.default, tuple | dict
            ):
                self._check_each(name, *field.json_schema_extra["range"])  # type: ignore[misc]
        for low, high in (
            ("min_height_m", "max_height_m"),
            ("min_speed_m_s", "max_speed_m_s"),
            ("nozzle_spacing_m", "fan_width_m"),
        ):
            if getattr(self, low) > getattr(self, high):
                raise ValueError(f"{low} must not exceed {high}")
        if self.min_duty < 1 and self.valve_frequency_hz < _MIN_PWM_HZ:
            raise ValueError(
                f"valve_frequency_hz must be at least {_MIN_PWM_HZ} for PWM. For a valve that is "
                "either on or off, set min_duty to 1"
            )
        if self.product_ml_per_l and self.product_g_per_l:
            raise ValueError("give product_ml_per_l or product_g_per_l, and not both")
        if len(set(self.cameras)) < len(self.cameras):
            raise ValueError("cameras names a camera twice")
        across = sorted(self.nozzle_left_m)
        if not 1 <= len(across) <= 64:
            raise ValueError("nozzle_left_m must list 1 to 64 nozzles")
        gaps = [right - left for left, right in pairwise(across)]
        if gaps and min(gaps) < 0.9 * self.nozzle_spacing_m:
            raise ValueError(
                "nozzle_left_m has nozzles closer than nozzle_spacing_m, which would overdose"
            )
        return self

    def _check_each(self, name: str, low: float, high: float) -> None:
        values = getattr(self, name)
        if not all(
            low <= v <= high for v in (values.values() if isinstance(values, dict) else values)
        ):
            raise ValueError(f"{name} must lie between {low} and {high}, not {values}")
        owners = {"camera": self.cameras, "valve": self.nozzle_left_m}.get(name.split("_")[0])
        if owners is not None and len(values) not in (1, len(owners)):
            raise ValueError(f"{name} needs 1 or {len(owners)} values, not {len(values)}")


def is_live(field: FieldInfo) -> bool:
    """Whether `ros2 param set` may change the setting in flight."""
    extra = field.json_schema_extra
    return isinstance(extra, dict) and bool(extra["live"])
