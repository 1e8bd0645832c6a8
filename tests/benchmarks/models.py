"""`python -m tests.benchmarks.models DATA DIRECTORY [TABLE...]`: network comparison tables.

Trains one model per core into DIRECTORY, and skips the models that already exist.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from pathlib import Path

import numpy as np
import torch

import kinegraph
from app.benchmarks.live import time_updates
from app.benchmarks.synthetic import SyntheticSource
from recognition.networks.registry import ARCHITECTURES

MSR = "msr-action3d"
UTD = "utd-mhad"
MSR_SUBSETS = [f"{MSR} {protocol}" for protocol in ("as1", "as2", "as3")]
SU_FLAGS = "--arch su --epochs 30"
YANG_FLAGS = "--arch bilstm --epochs 120"
SHORT_WINDOW_FLAGS = "--window 8 --epochs 50"
CLIPS_FLAGS = "--recipe clips"
SEED_FLAGS = ["", " --seed 1", " --seed 2"]
FEATURE_SWITCHES = ARCHITECTURES["bilstm"].switches[:4]

# Each table is a (rows, columns) pair. A row is a string of training flags. A column is a list of
# tasks, "DATASET [PROTOCOL]", whose accuracies are averaged.
TABLES = {
    "networks": (
        [
            "",
            SU_FLAGS,
            "--arch sgn --epochs 30",
            f"--arch st-gcn {SHORT_WINDOW_FLAGS}",
            f"--arch agcn {SHORT_WINDOW_FLAGS}",
            YANG_FLAGS,
        ],
        [[MSR], [UTD]],
    ),
    "su": (
        [SU_FLAGS, *(f"{SU_FLAGS} --switch {name}" for name in ARCHITECTURES["su"].switches[1:])],
        [[MSR]],
    ),
    "yang": (
        [
            YANG_FLAGS,
            f"{YANG_FLAGS} --batch 10",
            f"{YANG_FLAGS} --key-threshold 0",
            *(
                f"{YANG_FLAGS} --switch {','.join(switches)}"
                for switches in combinations(FEATURE_SWITCHES, 3)
            ),
            f"{YANG_FLAGS} --switch no-attention,no-dropout,one-way",
        ],
        [MSR_SUBSETS],
    ),
    "utkinect": ([YANG_FLAGS], [["utkinect"]]),
    "pretrained": (["--base shipped"], [[MSR], [UTD]]),
    "seeds": ([CLIPS_FLAGS + seed for seed in SEED_FLAGS], [[UTD], [MSR], MSR_SUBSETS]),
    "views": (
        [f"{CLIPS_FLAGS} --turn 60 --either-side{seed}" for seed in SEED_FLAGS],
        [["nw-ucla cross-view"]],
    ),
    "pairs": (
        [f"{CLIPS_FLAGS} --either-side{seed}" for seed in SEED_FLAGS],
        [[f"sbu fold{fold}" for fold in range(1, 6)]],
    ),
}


def get_model_path(model_directory, flags, task):
    stem = "_".join(f"{task} {flags}".replace("--", "").split())
    return model_directory / f"{stem}.safetensors"


def train_model(data_root, model_directory, flags, task):
    model_path = get_model_path(model_directory, flags, task)
    if model_path.exists():
        return
    dataset_name, _, protocol = task.partition(" ")
    command = [sys.executable, "-m", "app", "train", data_root / dataset_name, "--out", model_path]
    command += ["--resume", *flags.split()]
    if protocol:
        command.append(f"--protocol={protocol}")
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run(command, env=environment, check=True, capture_output=True)


def measure_accuracy(data_root, model_directory, flags, task):
    dataset_name, _, protocol = task.partition(" ")
    model = kinegraph.load_model(get_model_path(model_directory, flags, task))
    return kinegraph.evaluate(data_root / dataset_name, model, protocol=protocol or None).accuracy


def measure_cost(model_path):
    """Return table cells for the parameter count, with detection layers, and the update time."""
    model = kinegraph.load_model(model_path)
    parameter_count = sum(parameter.numel() for parameter in model.network.parameters())
    seconds = time_updates(kinegraph.Recognizer(model, device="cpu"), list(SyntheticSource(1, 8)))
    return [f"{parameter_count / 1e6:.2f} M", f"{1000 * np.mean(seconds):.1f} ms"]


def print_table(data_root, model_directory, table_name):
    rows, columns = TABLES[table_name]
    runs = [(flags, task) for flags in rows for column in columns for task in column]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda run: train_model(data_root, model_directory, *run), runs))
    print(f"\n{table_name}:", *(" + ".join(column) for column in columns), sep="  ")
    for flags in rows:
        cells = [f"`{flags}`"]
        if table_name == "networks":
            cells += measure_cost(get_model_path(model_directory, flags, MSR))
        for column in columns:
            accuracies = [
                measure_accuracy(data_root, model_directory, flags, task) for task in column
            ]
            cells.append(f"{np.mean(accuracies):.1%}")
        print(f"| {' | '.join(cells)} |")


def run_benchmark(data_root, model_directory, table_names):
    model_directory.mkdir(exist_ok=True)
    torch.set_num_threads(1)
    for table_name in table_names or TABLES:
        print_table(data_root, model_directory, table_name)


if __name__ == "__main__":
    run_benchmark(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
