"""Training settings and named recipes. Importing this module does not import torch."""

from dataclasses import dataclass, field, replace
from typing import Literal

from assets import CLASS_MAP
from capture.errors import KinegraphError
from capture.skeleton.layouts import LAYOUTS
from recognition.networks.clip_config import PER_PERSON_NORM, ClipShape
from recognition.networks.config import NetworkShape
from recognition.networks.registry import DEFAULT_ARCHITECTURE
from recognition.preprocessing.settings import Preprocessing

DEFAULT_THRESHOLD = 0.6
DEFAULT_EPOCHS = 120
FINE_TUNE_EPOCHS = 18
TUNING_EPOCHS = 30
"""Epochs of each run in a hyperparameter search."""


@dataclass(frozen=True)
class Augmentation:
    """Strength of each augmentation. Fractions are of all training windows."""

    turn: float = 30.0
    """Maximum rotation about the vertical axis, in degrees."""
    tilt: float = 12.0
    """Maximum pitch, in degrees. The maximum roll is half of it."""
    build: float = 0.14
    """Scale of the random linear map that stretches and rotates each bone."""
    offset: float = 0.02
    """Maximum constant offset per joint, in meters; simulates differences between sensors."""
    jitter: float = 0.01
    """Maximum standard deviation of the per-frame position noise, in meters."""
    speed: float = 1.35
    """Maximum factor by which recordings are sped up or slowed down."""
    mirrored: float = 0.0
    """Fraction that is mirrored left to right."""
    flat: float = 0.1
    """Fraction that is projected to 2D."""
    legless: float = 0.05
    """Fraction whose legs are occluded."""
    dropped: float = 0.1
    """Fraction in which random joints are missing."""
    disputed: float = 0.0
    """Maximum extra offset of the head, in meters. The hip height varies by 60% of it."""
    side_on: float = 0.0
    """Fraction that is rotated by up to 100 degrees instead of `turn`."""
    guessed: float = 0.0
    """Fraction with the errors of monocular pose estimation: perspective and noisy depth."""
    pinned: float = 0.0
    """Fraction of the `flat` and `guessed` windows whose global translation is removed."""
    drift: float = 0.0
    """Fraction with a simulated slow camera roll, zoom and pan, as in Yan 2018."""
    distractors: float = 0.0
    """Synthetic background clips per single-action clip."""
    procedural: float = 0.0
    """Computed clips of each procedural action of the class map, per single-action clip."""
    extreme_tempo: float = 0.0
    """Fraction of the clips that play at a quarter to twice their speed, instead of `speed`."""
    any_yaw: float = 0.0
    """Fraction that is rotated by up to 180 degrees."""
    occluded: float = 0.0
    """Fraction of the side views in which the far limbs are hidden."""
    cropped: float = 0.0
    """Fraction that is framed as by a desk webcam, so that hands enter and leave the image."""
    swapped: float = 0.0
    """Fraction in which the legs change sides for some frames."""
    spiked: float = 0.0
    """Fraction in which single joints jump in single frames."""


@dataclass(frozen=True)
class PaperSchedule:
    """A paper's optimization. Fractions are of the epochs, so that they scale with `epochs`."""

    optimizer: Literal["sgd", "adam"]
    """SGD has Nesterov momentum 0.9."""
    decay_fractions: tuple[float, ...] = ()
    """When the learning rate drops to a tenth. Empty selects a cosine decay."""
    warmup_fraction: float = 0.0
    max_rotation: float = 0.0
    """Maximum random rotation of a 3D clip about each axis, in radians."""


@dataclass(frozen=True)
class TrainingSettings:
    """Settings of a training run. The defaults suit a few hundred labels on a laptop CPU."""

    epochs: int = DEFAULT_EPOCHS
    """An epoch draws two windows per label, or one per second of continuous recordings."""
    seed: int = 0
    protocol: str | None = None
    """Split protocol. None selects each dataset's default."""
    joints: str = "common"
    """The name of a layout to convert the recordings to, or "native" for their full layout."""
    validation: tuple[str, ...] | None = None
    """Subjects excluded from all training. None holds out a fifth of the data; see `join`."""
    join: bool = True
    """Whether that fifth is trained on after it is scored. If False, its score is the final one."""
    class_map: str | None = None
    """Path of a TOML file that merges and excludes dataset labels."""
    together: tuple[str, ...] | None = None
    """Two-person actions. None selects those that the public datasets declare."""
    threshold: float | None = None
    """Minimum detector score of an event. None fits it on the validation streams."""
    batch: int = 32
    """Windows per optimizer step and process."""
    learning_rate: float = 3e-3
    weight_decay: float = 0.05
    orthogonalize: bool = False
    """Whether the hidden weight matrices get orthogonalized updates instead of AdamW's."""
    dropout: float = 0.2
    smoothing: float = 0.1
    """Label smoothing of the classification loss."""
    coarse: float = 0.8
    """Initial fraction of the epochs in which a CPU encodes only every other frame."""
    whole: float = 0.35
    """Fraction of windows that span one complete action. The others train detection."""
    mined: float = 0.0
    """Maximum fraction of windows that end where a wrong label recently scored high."""
    stagings: int = 8
    """Number of differently timed and concatenated copies of the recordings."""
    augmentation: Augmentation = field(default_factory=Augmentation)
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    shape: NetworkShape = field(default_factory=NetworkShape)
    schedule: PaperSchedule | None = field(default=None, repr=False)
    """For a `shape` that reads whole clips. None selects AdamW with a cosine decay."""
    min_steps: int = 4
    """Minimum optimizer steps per epoch, so that a small dataset gets enough of them."""
    encoder_rate_factor: float = 1.0
    """Learning rate of the frame encoder, relative to `learning_rate`."""
    preferred_threshold: float = DEFAULT_THRESHOLD
    """The threshold that is kept unless the validation streams show another to be better."""
    calibrate: bool = True
    """Whether the validation streams are replayed to fit the threshold and the calibration."""

    @property
    def initial_threshold(self) -> float:
        """The threshold of a model that has no validation streams to fit one on."""
        return self.preferred_threshold if self.threshold is None else self.threshold

    def __post_init__(self) -> None:
        """Raise KinegraphError for a value that training cannot use."""
        if self.epochs < 1:
            raise KinegraphError(f"epochs must be at least 1, got {self.epochs}.")
        if self.seed < 0:
            raise KinegraphError(f"seed must be at least 0, got {self.seed}.")
        if self.batch < 2:
            raise KinegraphError(f"batch must be at least 2, got {self.batch}.")
        if self.min_steps < 1:
            raise KinegraphError(f"min_steps must be at least 1, got {self.min_steps}.")
        if self.stagings < 1:
            raise KinegraphError(f"stagings must be at least 1, got {self.stagings}.")
        if self.schedule and not self.shape.clip:
            raise KinegraphError(
                "A paper's schedule needs a network that reads whole clips; "
                "fine-tune this model with another recipe."
            )
        if self.joints not in ("native", *LAYOUTS):
            raise KinegraphError(
                "joints must be common, native or a layout name such as kinect-v1, "
                f"got {self.joints!r}."
            )


_CLIPS_RECIPE = TrainingSettings(
    epochs=60,
    whole=1.0,
    augmentation=Augmentation(build=0.2, offset=0.03, jitter=0.04, flat=0, legless=0, dropped=0.7),
)
"""The recipe "clips" for any architecture. That of `live` has a faster schedule."""

_RECIPES = {
    "default": TrainingSettings(),
    "fine-tune": TrainingSettings(
        epochs=FINE_TUNE_EPOCHS,
        min_steps=16,
        stagings=4,
        learning_rate=8e-3,
        encoder_rate_factor=0.2,
        preferred_threshold=0.5,  # After a few examples, the actions of new people score lower.
        orthogonalize=True,
        dropout=0.1,
        smoothing=0.05,
    ),
    "clips": replace(
        _CLIPS_RECIPE,
        epochs=40,
        stagings=4,
        learning_rate=1e-2,
        orthogonalize=True,
        shape=NetworkShape(embedding=16, graph_layers=(32, 32, 64), attention=8),
    ),
    "shipped": TrainingSettings(
        epochs=120,
        stagings=12,
        batch=128,
        learning_rate=2.5e-3,
        orthogonalize=True,
        mined=0.1,
        class_map=str(CLASS_MAP),
        dropout=0.1,
        smoothing=0.05,
        augmentation=Augmentation(
            turn=35,
            tilt=20,
            build=0.12,
            speed=1.45,
            mirrored=0.5,
            flat=0.42,
            legless=0.15,
            dropped=0.15,
            disputed=0.15,
            side_on=0.35,
            guessed=0.25,
            pinned=0.2,
            distractors=0.28,
            procedural=0.012,
            extreme_tempo=0.2,
            any_yaw=0.15,
            occluded=0.4,
            cropped=0.1,
            swapped=0.08,
            spiked=0.25,
        ),
        preprocessing=Preprocessing(key_floor=0.2),
        shape=NetworkShape(
            switches=("summary",), embedding=32, graph_layers=(64, 64, 128), attention=16
        ),
    ),
}


def _create_paper_recipe(
    architecture: str,
    clip: ClipShape,
    schedule: PaperSchedule,
    epochs: int,
    weight_decay: float = 1e-4,
    batch: int = 64,
) -> TrainingSettings:
    is_adam = schedule.optimizer == "adam"
    return TrainingSettings(
        epochs=epochs,
        joints="native",
        batch=batch,
        learning_rate=1e-3 if is_adam else 0.1,
        weight_decay=weight_decay,
        smoothing=0.1 if is_adam else 0.0,
        shape=NetworkShape(architecture, window=clip.input.frame_count, clip=clip),
        schedule=schedule,
    )


_SGN_SCHEDULE = PaperSchedule("adam", (60 / 120, 90 / 120, 110 / 120), max_rotation=0.3)
_PAPER_RECIPES = {
    recipe.shape.architecture: recipe
    for recipe in (
        _create_paper_recipe("su", ClipShape("sgn-ntu"), _SGN_SCHEDULE, epochs=120),
        _create_paper_recipe("sgn", ClipShape("sgn-ntu"), _SGN_SCHEDULE, epochs=120),
        _create_paper_recipe(
            "st-gcn", ClipShape("st-gcn-ntu"), PaperSchedule("sgd", (10 / 80, 50 / 80)), epochs=80
        ),
        _create_paper_recipe(
            "agcn",
            ClipShape("agcn-ntu", ("joint", "bone"), variants=(PER_PERSON_NORM,)),
            PaperSchedule("sgd", (30 / 50, 40 / 50)),
            epochs=50,
        ),
        _create_paper_recipe(
            "ctr-gcn",
            ClipShape("ctr-gcn-ntu60", variants=(PER_PERSON_NORM,)),
            PaperSchedule("sgd", (35 / 65, 55 / 65), warmup_fraction=5 / 65, max_rotation=0.3),
            epochs=65,
            weight_decay=4e-4,
        ),
        _create_paper_recipe(
            "st-gcn++",
            ClipShape("pyskl-3d"),
            PaperSchedule("sgd"),
            epochs=80,
            weight_decay=5e-4,
            batch=128,
        ),
        # Yang's input is Kinegraph's own preprocessing: a mean filter and key frames.
        TrainingSettings(
            batch=10,
            learning_rate=5e-3,
            weight_decay=0.0,
            smoothing=0.0,
            whole=1.0,
            augmentation=Augmentation(
                turn=0, tilt=0, build=0, offset=0, jitter=0, speed=1, flat=0, legless=0, dropped=0
            ),
            shape=NetworkShape("bilstm", window=64),
        ),
    )
}
PAPER_2D_INPUTS = {
    "st-gcn-ntu": "st-gcn-kinetics",
    "agcn-ntu": "st-gcn-kinetics",
    "ctr-gcn-ntu60": "pyskl-2d",
    "pyskl-3d": "pyskl-2d",
}
"""The input that replaces that of a "paper" recipe if the recordings have no depth."""


def get_recipe(name: str, architecture: str = DEFAULT_ARCHITECTURE) -> TrainingSettings:
    """Return the settings of the recipe called `name`, for training `architecture`."""
    if name == "clips" and architecture != DEFAULT_ARCHITECTURE:
        return _CLIPS_RECIPE
    if name == "paper":
        if architecture not in _PAPER_RECIPES:
            raise KinegraphError(
                f"The recipe paper needs --arch {'|'.join(_PAPER_RECIPES)}, got {architecture}."
            )
        return _PAPER_RECIPES[architecture]
    if name not in _RECIPES:
        raise KinegraphError(f"There is no recipe {name!r}; choose {', '.join(_RECIPES)} or paper.")
    return _RECIPES[name]
