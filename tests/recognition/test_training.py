"""Tests of the training loop, window sampling, augmentation and training jobs."""

import subprocess
import sys
from collections import Counter
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from capture.datasets.directory import open_dataset
from capture.skeleton.layouts import COMMON, KINECT_V2
from kinegraph import (
    Augmentation,
    Event,
    KinegraphError,
    Preprocessing,
    Recognizer,
    Segment,
    SourceOptions,
    TrainingSettings,
    convert,
    evaluate,
    load_model,
    open_source,
    train,
)
from recognition.calibration import DEFAULT_CALIBRATION
from recognition.evaluation.events import match_events
from recognition.tracks import read_tracks
from recognition.training import loop, stream_training
from recognition.training.augment import WindowAugmenter, find_mirrored_labels
from recognition.training.class_map import EXCLUDED, ActionAttributes
from recognition.training.config import get_recipe
from recognition.training.job import TrainingJob, run_training_job
from recognition.training.samples import Sample, read_samples
from recognition.training.stream_training import fit_model
from recognition.training.synthesis import synthesize_streams
from recognition.training.timeline import Timeline
from recognition.training.window_sampler import WindowSampler
from tests import synthetic_person
from tests.conftest import SMALL_SHAPE
from tests.synthetic_person import create_recording

FAST_SETTINGS = TrainingSettings(epochs=2, shape=SMALL_SHAPE, stagings=1)


def create_sample(*script, is_clip=False, **options):
    recording = create_recording(*script, **options)
    track = replace(read_tracks(recording, COMMON)[0], labels=recording.info.labels)
    return Sample(track, "synthetic", "1", is_clip)


def create_kick_sampler(samples, settings):
    timeline = Timeline(samples, ["kick"], settings.preprocessing, ActionAttributes())
    return WindowSampler(timeline, settings.whole)


def test_train_synthetic_dataset_recognizes_clips_and_streams(trained_model, synthetic_dataset):
    score = evaluate(synthetic_dataset, trained_model)
    assert (score.accuracy, score.count, score.seen_subjects) == (1, 36, ["1", "2", "3", "4"])
    assert evaluate(synthetic_dataset, trained_model, continuous=True).f1 > 0.9


def test_train_seed_determines_weights(synthetic_dataset):
    def train_weights(seed):
        model = train(synthetic_dataset, settings=replace(FAST_SETTINGS, seed=seed), device="cpu")
        return torch.cat([weight.flatten() for weight in model.network.parameters()])

    assert torch.equal(train_weights(1), train_weights(1))
    assert not torch.equal(train_weights(1), train_weights(2))


def test_train_validation_subjects_are_scored_and_excluded(synthetic_dataset):
    reports = []
    settings = replace(FAST_SETTINGS, epochs=3, validation=("3",), protocol="cross-subject")
    model = train(synthetic_dataset, settings=settings, progress=reports.append)
    assert [report.epoch for report in reports] == [1, 2, 3]
    assert reports[0].seconds_left > reports[-1].seconds_left == 0
    assert reports[-1].validation_accuracy == model.provenance.validation.accuracy is not None
    assert list(model.provenance.subjects.values()) == [("1",)]
    with pytest.raises(KinegraphError, match="Subject 2 is not among"):
        train(synthetic_dataset, settings=replace(settings, validation=("2",)))


def test_train_native_joints_keeps_source_layout(synthetic_dataset):
    model = train(synthetic_dataset, settings=replace(FAST_SETTINGS, joints="native"))
    reading = Recognizer(model).update(synthetic_person.create_standing_frame(0, 1)).readings[0]
    assert model.layout is KINECT_V2
    assert reading.graphs.shape == (3, 25, 25)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("epochs", 0),
        ("seed", -1),
        ("batch", 1),
        ("stagings", 0),
        ("min_steps", 0),
        ("joints", "all"),
    ],
)
def test_training_settings_invalid_value_names_field(field, value):
    with pytest.raises(KinegraphError, match=f"{field} must be .*, got {value!r}"):
        TrainingSettings(**{field: value})


def test_draw_windows_skips_validation_and_excluded_frames():
    sample = create_sample(1.0, "kick", 1.0, "wave", 3.0, "kick", 1.0)
    first_kick, wave, last_kick = sample.track.labels
    track = replace(sample.track, labels=(first_kick, replace(wave, label=EXCLUDED), last_kick))
    samples = [(replace(sample, track=track), False), (create_sample("kick"), True)]
    sampler = create_kick_sampler(samples, TrainingSettings())
    rows = sampler.draw_windows(2000, 20, False, np.random.default_rng(0)).rows
    assert rows.max() < len(track.times)
    times = track.times[rows]
    assert not ((times > wave.start + 0.1) & (times < wave.end)).any()


def test_draw_windows_clips_recipe_spans_whole_actions():
    def compute_mean_label_weight(recipe_name):
        samples = [(create_sample(2.0, "kick", 4.0), False)]
        sampler = create_kick_sampler(samples, get_recipe(recipe_name))
        return sampler.draw_windows(500, 20, False, np.random.default_rng(0)).label_weight.mean()

    assert compute_mean_label_weight("default") < 0.9
    assert compute_mean_label_weight("clips") > 0.99


def test_synthesize_streams_concatenates_clips_and_keeps_labels():
    actions = synthetic_person.ACTIONS * 2
    clips = [create_sample(action, is_clip=True, seed=seed) for seed, action in enumerate(actions)]
    rng = np.random.default_rng(0)
    streams = synthesize_streams(clips, Augmentation(), ActionAttributes(), rng)
    tracks = [stream.track for stream in streams]
    assert len(tracks) < len(clips)
    label_counts = Counter(segment.label for track in tracks for segment in track.labels)
    assert label_counts >= Counter(actions)
    for track in tracks:
        assert (np.diff(track.times) > 0).all()
        assert track.times[-1] > track.labels[-1].end + 0.4
        for segment in track.labels:
            assert np.ptp(track.slice_time(segment.start, segment.end).joints, axis=0).max() > 0.3


def test_read_samples_label_without_person_selects_moving_person(tmp_path):
    recording = synthetic_person.merge_recordings(create_recording(1.6), create_recording("wave"))
    recording.info = replace(recording.info, labels=(Segment(0, 1.6, "wave"),))
    convert(recording, tmp_path / "a.kgs")
    samples = read_samples([open_dataset(tmp_path)], FAST_SETTINGS)
    assert [sample.track.person_id for sample in samples] == [2]


def test_read_samples_unifies_label_spellings_across_datasets(tmp_path):
    for name, label in (("first", "Caf\u00e9"), ("second", "cafe\u0301")):
        (tmp_path / name).mkdir()
        recording = create_recording("wave").set_clip_label(label)
        convert(recording, tmp_path / name / "take.kgs")
    datasets = [open_dataset(tmp_path / name) for name in ("first", "second")]
    labels = [sample.track.clip_label for sample in read_samples(datasets, FAST_SETTINGS)]
    assert labels == ["Caf\u00e9"] * 2


def test_read_samples_derived_labels_are_not_actions(public_data_root):
    samples = read_samples([open_dataset(public_data_root / "packs/accad.npz")], FAST_SETTINGS)
    labels = {segment.label for sample in samples for segment in sample.track.labels}
    assert {"walk", EXCLUDED} < labels
    assert labels.isdisjoint({"no action", "uncertain"})


def test_train_unlabeled_directory_raises_with_remedy(labeled_csv):
    labeled_csv.with_suffix(".labels.csv").unlink()
    with pytest.raises(KinegraphError, match="one subdirectory per action"):
        train(labeled_csv.parent, settings=FAST_SETTINGS)


def test_find_mirrored_labels_swaps_directions_and_flags_missing_opposites():
    labels = [
        "Swipe Left",
        "swipe right",
        "circle clockwise",
        "circle anticlockwise",
        "left_hook",
        "upright",
    ]
    assert find_mirrored_labels(labels) == [1, 0, 3, 2, -1, 5]


def test_window_augmenter_mirrors_joints_and_label():
    features = create_sample("wave").track.compute_features(Preprocessing()).features
    mirror_only = Augmentation(0, 0, 0, 0, 0, 1, mirrored=1, flat=0, legless=0, dropped=0)
    labels = ["left wave", "right wave"]
    augmenter = WindowAugmenter(COMMON, labels, mirror_only, torch.device("cpu"))
    windows, label, left_fraction = augmenter(torch.tensor(features[None]), torch.tensor([1]))
    assert label.item() == 0
    assert left_fraction.item() > 0.9
    mirrored_x = windows[0, :, COMMON.mirror_indices, 0]
    np.testing.assert_allclose(mirrored_x, -features[..., 0], atol=1e-4)


def test_match_events_pairs_by_label_person_and_overlap():
    ground_truth = [Segment(0, 2, "a"), Segment(3, 5, "a", 2), Segment(6, 8, "a")]
    events = [(1, "a", 0, 1.5), (1, "a", 0, 2), (1, "a", 3, 5), (1, "b", 6, 8), (1, "a", 7.1, 8)]
    assert match_events([Event(*fields, 1) for fields in events], ground_truth) == {1: 0}


def test_train_resumed_from_checkpoint_gives_same_weights(synthetic_dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_INTERVAL_SECONDS", 0)
    settings = replace(FAST_SETTINGS, epochs=4, orthogonalize=True, mined=0.2)
    arguments = {"device": "cpu", "checkpoint": tmp_path / "state"}

    def interrupt_second_epoch(report):
        if report.epoch == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(synthetic_dataset, settings=settings, progress=interrupt_second_epoch, **arguments)
    with pytest.raises(KinegraphError, match="other data or settings"):
        train(synthetic_dataset, settings=FAST_SETTINGS, **arguments)
    reports = []
    resumed = train(synthetic_dataset, settings=settings, progress=reports.append, **arguments)
    expected = train(synthetic_dataset, settings=settings, device="cpu").network.state_dict()
    assert [report.epoch for report in reports] == [3, 4]
    torch.testing.assert_close(resumed.network.state_dict(), expected, rtol=0, atol=0)


def test_train_resumed_after_validation_keeps_its_results(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_INTERVAL_SECONDS", -1)
    convert(create_recording(*["wave", 0.5] * 3), tmp_path / "a.kgs")
    settings = replace(FAST_SETTINGS, epochs=3, batch=4)
    reports = []
    arguments = {"settings": settings, "checkpoint": tmp_path / "state", "progress": reports.append}
    expected = train(tmp_path / "a.kgs", device="cpu", **arguments)
    resumed = train(tmp_path / "a.kgs", device="cpu", **arguments)
    assert [report.epoch for report in reports] == [1, 2, 3, 3]
    assert reports[3].predictions == reports[2].predictions != ()
    assert resumed.provenance.validation == expected.provenance.validation
    assert (resumed.threshold, resumed.calibration) == (expected.threshold, expected.calibration)


def test_train_with_base_inherits_weights_and_subjects(trained_model, labeled_csv):
    settings = replace(FAST_SETTINGS, learning_rate=1e-6)
    model = train(labeled_csv, base=trained_model, settings=settings)
    assert model.labels == ("squat", "wave")
    torch.testing.assert_close(
        model.network.head.index, trained_model.network.head.index, atol=1e-3, rtol=0
    )
    assert model.provenance.subjects.items() >= trained_model.provenance.subjects.items()


def test_train_with_base_defaults_to_fine_tuning_with_its_preprocessing(labeled_csv, monkeypatch):
    train_on_data = Mock()
    monkeypatch.setattr("recognition.training.train.train_on_data", train_on_data)
    base = load_model()
    train(labeled_csv, base=base)
    assert base.preprocessing != Preprocessing()
    assert train_on_data.call_args.args[1] == replace(
        get_recipe("fine-tune"), shape=base.shape, preprocessing=base.preprocessing, together=()
    )


def test_train_short_fine_tune_still_raises_events(trained_model, labeled_csv):
    settings = replace(FAST_SETTINGS, epochs=4, learning_rate=1e-4)
    model = train(labeled_csv, base=trained_model, settings=settings)
    recording = create_recording(1.0, "squat", 1.0, "wave", 1.0, seed=81)
    assert [event.label for event in Recognizer(model).events(recording)] == ["squat", "wave"]


def test_train_fits_operating_point_on_validation_streams(trained_model):
    validation = trained_model.provenance.validation
    assert validation.event_recall > 0.8
    assert validation.false_per_minute < 6
    assert trained_model.calibration != DEFAULT_CALIBRATION


def test_train_explicit_threshold_is_kept(synthetic_dataset):
    model = train(synthetic_dataset, settings=replace(FAST_SETTINGS, threshold=0.77))
    assert model.threshold == 0.77


def test_train_progress_reports_accuracy_only_when_measured(synthetic_dataset):
    reports = []
    settings = replace(FAST_SETTINGS, epochs=7, validation=("3",))
    train(synthetic_dataset, settings=settings, progress=reports.append)
    assert [report.epoch for report in reports if report.validation_accuracy is not None] == [
        1,
        3,
        5,
        7,
    ]


def test_train_without_declared_pair_actions_yields_one_person_model(
    synthetic_dataset, tmp_path, monkeypatch
):
    monkeypatch.setattr("capture.datasets.dataset.Dataset.mutual_actions", {"hug"})
    train(synthetic_dataset, settings=FAST_SETTINGS).save(tmp_path / "model.safetensors")
    assert load_model(tmp_path / "model.safetensors").layout is COMMON


def test_train_single_recording_validates_on_repetitions(tmp_path):
    recording = create_recording(*["wave", 0.5] * 6, *["kick", 0.5] * 3, "squat")
    convert(recording, tmp_path / "a.kgs")
    reports = []
    model = train(tmp_path, settings=replace(FAST_SETTINGS, join=False), progress=reports.append)
    segments = open_source(tmp_path / "a.kgs").info.labels
    validated_segments = [prediction.segment for prediction in reports[-1].predictions]
    assert validated_segments == [segments[0], segments[5], segments[8]]
    assert model.provenance.validation.split == "held-out takes (not other people)"


def test_train_gpu_out_of_memory_falls_back_to_cpu(synthetic_dataset, monkeypatch):
    def fail_on_cuda(samples, settings, attributes, device, **kwargs):
        if device.type == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 MiB.")
        return fit_model(samples, settings, attributes, device, **kwargs)

    monkeypatch.setattr(stream_training, "fit_model", fail_on_cuda)
    monkeypatch.setattr("recognition.training.train.select_device_name", lambda _: "cuda")
    messages = []
    options = SourceOptions(report=messages.append)
    model = train(synthetic_dataset, settings=FAST_SETTINGS, options=options)
    assert model.provenance.device == "cpu"
    assert messages == ["CUDA failed (CUDA out of memory); falling back to the CPU."]


def test_train_disk_backed_frames_give_same_weights(synthetic_dataset, monkeypatch):
    weights = []
    for byte_limit in (2**30, 100):
        monkeypatch.setattr("capture.files._MAX_IN_MEMORY_BYTES", byte_limit)
        model = train(synthetic_dataset, settings=FAST_SETTINGS, device="cpu")
        weights.append(model.network.state_dict())
    torch.testing.assert_close(*weights, rtol=0, atol=0)


def test_train_large_dataset_is_processed_in_chunks(synthetic_dataset, monkeypatch):
    synthesis_spy = Mock(wraps=synthesize_streams)
    monkeypatch.setattr(stream_training, "_MAX_SAMPLES_IN_MEMORY", 2)
    monkeypatch.setattr(stream_training, "_MAX_WINDOWS_IN_MEMORY", 64)
    monkeypatch.setattr(stream_training, "synthesize_streams", synthesis_spy)
    assert len(train(synthetic_dataset, settings=FAST_SETTINGS, device="cpu").labels) == 3
    groups = [call.args[0] for call in synthesis_spy.call_args_list]
    assert max(map(len, groups)) == 2
    assert len({sample.source for group in groups for sample in group}) == 12


def test_run_training_job_with_base_fine_tunes_and_deletes_checkpoint(
    labeled_csv, model_file, tmp_path, monkeypatch
):
    monkeypatch.setattr(loop, "_CHECKPOINT_INTERVAL_SECONDS", 0)
    job = TrainingJob(
        (labeled_csv,),
        tmp_path / "model.safetensors",
        base_model=str(model_file),
        epochs=2,
        either_side=True,
        device="cpu",
    )
    checkpoint_states = []
    run_training_job(job, progress=lambda _: checkpoint_states.append(job.checkpoint_path.exists()))
    assert checkpoint_states == [True, True]
    assert not job.checkpoint_path.exists()
    settings = load_model(job.output_path).provenance.settings
    assert settings["learning_rate"] == get_recipe("fine-tune").learning_rate
    assert settings["epochs"] == 2
    assert settings["augmentation"]["mirrored"] == 0.5


def test_job_module_import_does_not_load_torch():
    script = "import sys, recognition.training.job; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
