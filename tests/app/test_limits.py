"""Commands refuse an input past a limit before the import of torch, which takes seconds."""

import json
import os
import subprocess
import sys

import numpy as np
from safetensors.numpy import save_file

from capture.library.export import convert
from tests.synthetic_person import create_recording

HEADER = "time,person,Head_x,Head_y,Head_z\n"
SCRIPT = """
import json, sys
from app.cli.main import main
statuses = [main(arguments) for arguments in json.loads(sys.argv[1])]
print(json.dumps([statuses, "torch" in sys.modules]))
"""


def write_table(path, keys):
    """Write one row for each (time, person) of `keys`."""
    path.write_text(HEADER + "".join(f"{time},{person},0.1,0.7,3\n" for time, person in keys))
    return str(path)


def assert_refused_without_torch(arguments_by_reason):
    command = [sys.executable, "-c", SCRIPT, json.dumps(list(arguments_by_reason.values()))]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(process.stdout) == [[2] * len(arguments_by_reason), False]
    messages = [line for line in process.stderr.splitlines() if line.startswith("kinegraph: ")]
    for reason, message in zip(arguments_by_reason, messages, strict=True):
        assert reason in message


def test_train_and_evaluate_refuse_bad_input_without_importing_torch(tmp_path):
    session_path = str(tmp_path / "take.kgs")
    convert(create_recording("wave").set_clip_label("juggle"), session_path)
    options = ["--out", str(tmp_path / "out.safetensors")]
    train = ["train", session_path, *options]
    assert_refused_without_torch(
        {
            "no such file": ["train", str(tmp_path / "missing"), *options, "--base", "shipped"],
            "no recipe 'best'": [*train, "--recipe", "best"],
            "Unknown device 'gpu'": [*train, "--device", "gpu"],
            "no protocol 'a'": [*train, "--protocol", "a"],
            "Subject 9 is not": [*train, "--validation", "9"],
            "No label is 'hug'": [*train, "--together", "hug"],
            "base model reads": [*train, "--base", "shipped", "--joints", "native"],
            "no protocol 'b'": ["tune", session_path, *options, "--protocol", "b"],
            "no protocol 'c'": ["evaluate", session_path, "--events", "--protocol", "c"],
            "No test clip": ["evaluate", session_path],
        }
    )


def test_commands_refuse_inputs_past_limits_without_importing_torch(tmp_path):
    model_path = str(tmp_path / "model.safetensors")
    metadata = {"version": 2, "architecture": "live", "shape": {"graph_layers": [4096] * 2000}}
    save_file({"weight": np.zeros(1)}, model_path, {"kinegraph": json.dumps(metadata)})
    crowd_path = write_table(tmp_path / "crowd.csv", [(0, person) for person in range(65)])
    gap_path = write_table(tmp_path / "gap.csv", [(time, 1) for time in (0, 0.1, 0.2, 1e6)])
    long_path = write_table(tmp_path / "long.csv", [(1.9 * i, 1) for i in range(4000)])
    labeled_path = write_table(tmp_path / "take.csv", [(0, 1)])
    (tmp_path / "take.labels.csv").touch()
    os.truncate(tmp_path / "take.labels.csv", 2**25 + 1)
    output_path = str(tmp_path / "out.json")
    arguments_by_reason = {
        "from 1 to 32 layers": ["recognize", "demo", "--model", model_path],
        "got 2000": ["evaluate", str(tmp_path), "--model", model_path],
        "more than 64 people": ["recognize", crowd_path],
        "more than a week": ["recognize", gap_path, "--clip"],
        "larger than 32 MiB": ["teach", labeled_path, "--out", str(tmp_path / "out.safetensors")],
        "no such file": ["evaluate", str(tmp_path / "missing")],
        "216,000 files": ["convert", long_path, output_path, "--time-unit", "s"],
    }
    assert_refused_without_torch(arguments_by_reason)
    assert not (tmp_path / "out.json").exists()
