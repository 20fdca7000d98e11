import json
import shutil
from xml.etree import ElementTree

from conftest import HOSTILE, PROJECT, RELEASED, RESULTS, copy_recording, cumemlab


def text_of(svg):
    return " ".join(each.text or "" for each in ElementTree.parse(svg).findall(".//{*}text"))


def test_every_experiment_gets_its_own_figure_with_every_panel(tmp_path):
    cumemlab("report", RESULTS, "-o", tmp_path)
    for path in (PROJECT / "expected").glob("*.json"):
        plot = json.loads(path.read_text()).get("plot", {"panels": []})
        assert (tmp_path / f"{path.stem}.png").read_bytes().startswith(b"\x89PNG")
        text = text_of(tmp_path / f"{path.stem}.svg")
        for wording in (
            plot.get("headline", ""),
            "Measured on",
            *(panel["title"] for panel in plot["panels"]),
        ):
            assert wording in text
    assert "reported, not measured" in text_of(tmp_path / "graph_reservation.svg")


def test_drivers_that_differ_are_overlaid_and_the_headline_is_withheld(tmp_path, released_expectations):
    changes = {
        "context_growth": {("lazy", "handle"): 77 << 20},
        "graph_reservation": {("nodes_50000", "after_destroy"): 0},
        "implicit_sync": {("free", "order[streams=blocking]"): "overlap"},
        "pool_fragmentation": {("busy", "last_allocation"): "succeeded"},
    }
    for name, readings in changes.items():
        copy_recording(tmp_path / "in/old", name, 590)
        copy_recording(tmp_path / "in/new", name, 590, readings, driver="620.10.01")
    cumemlab("report", tmp_path / "in", "-o", tmp_path)
    for name in changes:
        text = text_of(tmp_path / f"{name}.svg")
        assert "A: 590.48.01" in text
        assert "B: 620.10.01" in text
        assert json.loads((RELEASED / f"expected/{name}.json").read_text())["plot"]["headline"] not in text
    assert "+77" in text_of(tmp_path / "context_growth.svg")
    assert "A: host waited B: overlap" in text_of(tmp_path / "implicit_sync.svg")


def test_an_experiment_with_no_plot_gets_a_default_and_a_gpu_name_stays_text(tmp_path):
    (tmp_path / "expected").mkdir()
    results = copy_recording(tmp_path / "in", "eager_allocation", gpu=HOSTILE + " $")
    cumemlab("report", results, "--expected", tmp_path / "expected", "-o", tmp_path)
    text = text_of(tmp_path / "eager_allocation.svg")
    assert HOSTILE in text
    assert "malloc: taken_after_running" in text
    assert "correct" in text


def test_inconclusive_readings_are_not_drawn(tmp_path, released_expectations):
    results = copy_recording(
        tmp_path / "in", "eager_allocation", readings={("known_allocation", "known_freed"): 1}
    )
    cumemlab("report", results, "-o", tmp_path)
    assert "no conclusive reading" in text_of(tmp_path / "eager_allocation.svg")


def test_a_mistake_in_a_plot_is_named(tmp_path):
    results = copy_recording(tmp_path / "in", "eager_allocation")
    file = shutil.copy(RELEASED / "expected/eager_allocation.json", tmp_path)
    original = json.loads((tmp_path / file).read_text())
    for key, value, cause in (
        ("knd", "line", 'unknown key "knd"'),
        ("kind", "pie", '"pie"'),
        ("x", "n", 'no dimension "n"'),
    ):
        panel = {**original["plot"]["panels"][0], key: value}
        (tmp_path / file).write_text(json.dumps({**original, "plot": {"panels": [panel]}}))
        errors = cumemlab("report", results, "--expected", tmp_path, "-o", tmp_path / "out", code=2).stderr
        assert "eager_allocation.json: plot" in errors
        assert cause in errors
