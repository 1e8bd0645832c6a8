"""Fixtures shared by all tests: synthetic data, a trained model and fake devices."""

import os
from pathlib import Path

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
if os.name == "nt":  # The offscreen plugin does not find the fonts of Windows by itself.
    os.environ.setdefault("QT_QPA_FONTDIR", str(Path(os.environ["WINDIR"], "Fonts")))

import pytest
from hypothesis import HealthCheck, settings

import kinegraph
from tests import synthetic_person
from tests.sensors import media
from tests.sensors.fake_camera import FakeCameras
from tests.sensors.fake_kinect import FakeSdk

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SMALL_SHAPE = kinegraph.NetworkShape(
    embedding=16, graph_layers=(32, 32, 48), attention=8, frame=32, head=64
)
SESSION_COUNT = 12
SUBJECT_COUNT = 4
SENSOR_TIMEOUT_SECONDS = 0.3


@pytest.fixture(scope="session", autouse=True)
def redirect_user_directories(tmp_path_factory):
    """Use temporary directories for the debug log and exported networks, also in subprocesses."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KINEGRAPH_LOG_DIR", str(tmp_path_factory.mktemp("logs")))
        patch.setenv("KINEGRAPH_NETWORK_CACHE", str(tmp_path_factory.mktemp("networks")))
        yield


@pytest.fixture(scope="session")
def public_data_root():
    """The directory of public datasets. Skips the test if KINEGRAPH_DATA is not set."""
    directory = os.environ.get("KINEGRAPH_DATA")
    if not directory:
        pytest.skip("KINEGRAPH_DATA is not set to a directory of public datasets")
    return Path(directory)


@pytest.fixture(scope="session")
def synthetic_dataset(tmp_path_factory):
    """A directory of 12 labeled sessions by four subjects, with three actions each."""
    directory = tmp_path_factory.mktemp("synthetic")
    actions = synthetic_person.ACTIONS
    for seed in range(SESSION_COUNT):
        stride = 1 + seed % 2
        first, second, third = (actions[(seed + i * stride) % len(actions)] for i in range(3))
        script = (1.0, first, 0.3 + seed / 8, second, 1.5, third, 1.0)
        subject = str(1 + seed % SUBJECT_COUNT)
        recording = synthetic_person.create_recording(*script, seed=seed, subject=subject)
        kinegraph.convert(recording, directory / f"take{seed}.kgs")
    return directory


@pytest.fixture(scope="session")
def trained_model(synthetic_dataset):
    """A small model trained on `synthetic_dataset`."""
    training_settings = kinegraph.TrainingSettings(
        epochs=130,
        shape=SMALL_SHAPE,
        stagings=4,
        augmentation=kinegraph.Augmentation(flat=0.25, legless=0.15),
    )
    return kinegraph.train(synthetic_dataset, settings=training_settings, device="cpu")


@pytest.fixture(scope="session")
def model_file(trained_model, tmp_path_factory):
    """The path of `trained_model`, saved."""
    path = tmp_path_factory.mktemp("model") / "synthetic.safetensors"
    trained_model.save(path)
    return path


@pytest.fixture
def labeled_csv(tmp_path):
    """A skeleton CSV of a wave and then a squat, with a sidecar labels file."""
    path = tmp_path / "take.csv"
    recording = synthetic_person.create_recording(0.6, "wave", 0.8, "squat", 0.8, seed=50)
    kinegraph.convert(recording, path)
    return path


@pytest.fixture(autouse=True)
def hide_installed_kinect_sdk(monkeypatch):
    """On Windows, fail to load the SDK, so that no test depends on it or opens a real sensor."""

    def raise_import_error():
        raise ModuleNotFoundError("comtypes")

    if os.name == "nt":
        monkeypatch.setattr(
            "capture.sources.kinect.loader.import_system_modules", raise_import_error
        )


@pytest.fixture
def kinect_sdk(monkeypatch):
    """A fake Kinect SDK, with short start and stall timeouts."""
    sdk = FakeSdk()
    sdk.install_patches(monkeypatch, SENSOR_TIMEOUT_SECONDS)
    return sdk


@pytest.fixture(autouse=True)
def fake_cameras(monkeypatch):
    """Fake cameras, installed for every test so that none can open a real camera."""
    cameras = FakeCameras(Path(__file__))
    monkeypatch.setattr("capture.video.camera.enumerate_cameras", cameras.enumerate_devices)
    monkeypatch.setattr("capture.video.camera_permission.import_avfoundation", lambda: None)
    monkeypatch.setattr("cv2.VideoCapture", cameras.open_capture)
    monkeypatch.setattr("capture.video.camera.RETRY_SECONDS", 0.05)
    monkeypatch.setattr("capture.sources.video.STALL_SECONDS", SENSOR_TIMEOUT_SECONDS)
    return cameras


@pytest.fixture(autouse=True)
def trash_directory(monkeypatch, tmp_path_factory):
    """A temporary trash. Also redirects the documents directory, to protect the user's files."""
    home_directory = tmp_path_factory.mktemp("home")
    directory = home_directory / "trash"
    directory.mkdir()
    monkeypatch.setattr("platformdirs.user_documents_path", lambda: home_directory)
    monkeypatch.setattr(
        "capture.library.library.send2trash", lambda path: path.rename(directory / path.name)
    )
    return directory


@pytest.fixture
def stub_pose_options(tmp_path):
    """Options for a stub network that detects one person if an image's blue channel reaches 200."""
    maps = media.create_network_maps([media.create_cell_keypoints()])
    weights_path = media.write_onnx(tmp_path / "pose.onnx", maps, "tf-pose", 200)
    return kinegraph.SourceOptions(pose="tf-pose", weights=weights_path)
