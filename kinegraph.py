"""Kinegraph's public Python API. Import from this module; the other packages are internal."""

from app.outputs.events_csv import CsvOutput
from app.outputs.graph_export import save_graphs
from app.outputs.osc import OscOutput
from app.outputs.video import VideoOutput
from app.report.page import write_report
from capture.errors import KinegraphError
from capture.library.export import convert, export_pyskl
from capture.library.label_editor import Labelling
from capture.library.library import Library
from capture.library.recorder import Recorder, record
from capture.library.track_summary import list_tracks
from capture.skeleton.ambiguity import AmbiguousFileError
from capture.skeleton.frame import Frame, Person
from capture.skeleton.layouts import Layout, layout_named
from capture.skeleton.segment import Segment
from capture.source import Source, SourceInfo, SourceOptions
from capture.sources.factory import open_source
from capture.sources.replay import Replay
from capture.sources.wrappers import Paced, Spotlit, Until
from recognition.evaluation.clips import ClipScore
from recognition.evaluation.evaluate import evaluate
from recognition.evaluation.events import EventScore
from recognition.evaluation.robustness import StressScore
from recognition.evaluation.streams import StreamScore
from recognition.events import Event, Posture, Reading, Tally, Update
from recognition.few_shot.teach import teach
from recognition.importing.importer import import_model
from recognition.inspection.figure_options import FigureOptions
from recognition.inspection.inspector import Inspector
from recognition.inspection.mean_graphs import (
    ClipGraphs,
    action_graphs,
    collect_graphs,
    mean_graphs,
)
from recognition.inspection.results import Comparison, DeletionCurve, Graphs, Inspection, View
from recognition.inspection.surgery import Edge, Surgery
from recognition.measurement.angles import ANGLE_NAMES, PersonAngles, measure_angles
from recognition.measurement.repetitions import Repetition, find_repetitions
from recognition.measurement.tables import Measurement, measure
from recognition.model import Model, load_model
from recognition.networks.config import NetworkShape
from recognition.offline.classification import classify, clip_windows, propose
from recognition.offline.dataset_export import export_dataset
from recognition.offline.guided_recording import Guide, Plan
from recognition.offline.npz_export import export_array
from recognition.offline.similar import Proposal, find_similar
from recognition.onnx_export import export_onnx
from recognition.preprocessing.settings import Preprocessing
from recognition.streaming.recognizer import Recognizer
from recognition.streaming.spotting import Spotting
from recognition.training.config import Augmentation, TrainingSettings, get_recipe
from recognition.training.progress import Progress
from recognition.training.train import train
from recognition.training.tuning import tune

__all__ = [
    "ANGLE_NAMES",
    "AmbiguousFileError",
    "Augmentation",
    "ClipGraphs",
    "ClipScore",
    "Comparison",
    "CsvOutput",
    "DeletionCurve",
    "Edge",
    "Event",
    "EventScore",
    "FigureOptions",
    "Frame",
    "Graphs",
    "Guide",
    "Inspection",
    "Inspector",
    "KinegraphError",
    "Labelling",
    "Layout",
    "Library",
    "Measurement",
    "Model",
    "NetworkShape",
    "OscOutput",
    "Paced",
    "Person",
    "PersonAngles",
    "Plan",
    "Posture",
    "Preprocessing",
    "Progress",
    "Proposal",
    "Reading",
    "Recognizer",
    "Recorder",
    "Repetition",
    "Replay",
    "Segment",
    "Source",
    "SourceInfo",
    "SourceOptions",
    "Spotlit",
    "Spotting",
    "StreamScore",
    "StressScore",
    "Surgery",
    "Tally",
    "TrainingSettings",
    "Until",
    "Update",
    "VideoOutput",
    "View",
    "action_graphs",
    "classify",
    "clip_windows",
    "collect_graphs",
    "convert",
    "evaluate",
    "export_array",
    "export_dataset",
    "export_onnx",
    "export_pyskl",
    "find_repetitions",
    "find_similar",
    "get_recipe",
    "import_model",
    "layout_named",
    "list_tracks",
    "load_model",
    "mean_graphs",
    "measure",
    "measure_angles",
    "open_source",
    "propose",
    "record",
    "save_graphs",
    "teach",
    "train",
    "tune",
    "write_report",
]
