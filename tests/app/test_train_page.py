"""Tests of the Train page, without the main window."""

from PySide6.QtCore import Qt

from app.gui.train.page import TrainPage
from app.rendering import theme
from app.runtime.training_process import TrainingFinished
from kinegraph import Labelling, Library
from recognition.provenance import ValidationSummary
from recognition.training.progress import Progress, ValidationPrediction
from tests.app.helpers import LEFT_BUTTON, count_pixels
from tests.app.test_library_page import add_session, show_page


def test_train_page_short_run_shows_names_flags_and_low_event_recall(
    tasks, qtbot, wait_until, monkeypatch
):
    add_session("bo")
    held_out_path = add_session("Ann")
    Labelling(held_out_path).name_track(1, "Bo")
    wave, _ = Labelling(held_out_path).labels
    predictions = (ValidationPrediction(str(held_out_path), wave, "wave"),) * 5
    jobs = []

    class FinishedProcess:
        def __init__(self, job):
            jobs.append(job)

        def poll_messages(self):
            yield Progress(4, 4, 0.5, 1.0, 0.0, predictions)
            yield TrainingFinished(ValidationSummary(1.0, "subjects Bo", 4, 0.0, 0.5))

        def cancel(self):
            pass

    monkeypatch.setattr("app.gui.train.page.TrainingProcess", FinishedProcess)
    page = show_page(qtbot, TrainPage(Library(), tasks, "cpu"))
    page.name_edit.setText("gym/v2")
    (Library().directory / "gym_v2.safetensors.checkpoint").touch()
    page.subject_list.item(1).setCheckState(Qt.CheckState.Checked)
    qtbot.mouseClick(page.start_button, LEFT_BUTTON)
    wait_until(page.load_button.isEnabled)

    assert (jobs[0].output_path.name, jobs[0].validation) == (
        "gym_v2 (2).safetensors",
        ("Bo", "bo"),
    )
    assert page.status_label.text().endswith("on held-out subjects: Bo, bo.")
    results = page.results
    assert results.event_scores_label.text().startswith("Event recall: 0%  ·  False events: 0.5")
    assert "most actions will be missed" in results.event_scores_label.text()
    assert count_pixels(results._accuracy_plot, theme.ACCENT) > 10
    matrix = results.confusion_matrix
    assert [matrix.horizontalHeaderItem(index).text() for index in (0, 1)] == ["kick", "wave"]
    assert [matrix.verticalHeaderItem(index).text() for index in (0, 1)] == ["kick *", "wave"]
    assert results.note_label.text().endswith(": kick (none).")
