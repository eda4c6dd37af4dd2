"""The page of `label` in a real browser, by keyboard."""

import csv
import json

import pytest
from browsing import COLUMN, LABELS, TEXT, assert_fits_and_runs_no_markup, expect
from serving import serving
from support import topics

import tallybayes as tb
from tallybayes.cli import main


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def saved(folder):
    return [json.loads(line) for line in (folder / "m.labels.jsonl").read_text("utf-8").splitlines()]


def has(page, labelled):
    expect(page.locator("#about")).to_contain_text(f"{labelled} row{'s' * (labelled != 1)} labelled")


def pick(page, name):
    """By its digit, or else as a new class, which is confirmed unless the row is the first."""
    offered = page.locator("#answers bdi").all_text_contents()
    if name in offered:
        return page.keyboard.press(str(offered.index(name) + 1))
    if offered:
        page.keyboard.press("c")
    page.keyboard.insert_text(name)
    page.keyboard.press("Enter")
    if page.locator("#recent li").count():
        page.get_by_role("button", name="as a new class").press("Enter")


@pytest.mark.parametrize("page", [1280], indirect=True)
def test_thirty_labels_outlast_a_kill_and_train_a_model(page, tmp_path):
    texts, labels = topics(400, classes=2, signal=0.7)
    truth, given = {text: f"topic {label}" for text, label in zip(texts, labels, strict=True)}, []
    data, model = write(tmp_path / "data.jsonl", [{"text": text} for text in texts]), tmp_path / "m.tally"
    before = data.read_bytes()

    def label_next():
        given.append(text := page.locator("#cells dd").text_content())
        pick(page, truth[text])

    with serving(model, data=data) as server:
        page.goto(f"{server.url}/#token={server.token}")
        for done in range(30):
            has(page, done)
            label_next()
        has(page, 30)
    assert saved(tmp_path) == [{"text": text, "label": truth[text]} for text in given]
    label_next()
    expect(page.locator("#connection")).to_contain_text("start it again")
    with serving(model, data=data, port=server.port) as server:
        for done in range(31, 60):
            has(page, done)
            label_next()
        has(page, 60)
        expect(page.locator("#estimate")).to_contain_text("likely")
        expect(page.locator("#curve circle").nth(1)).to_be_visible()
        server.process.terminate()
        assert server.process.wait(120) == 0 and "60 labels" in server.process.stdout.read()
    assert len(set(given)) == 60 and data.read_bytes() == before
    assert (
        main(["train", str(tmp_path / "m.labels.jsonl"), "-o", str(again := tmp_path / "again.tally")]) == 0
    )
    assert tb.load(again).predict_proba(texts) == pytest.approx(tb.load(model).predict_proba(texts))
    assert tb.load(again).score(texts, list(map(truth.get, texts))) > 0.65


@pytest.mark.parametrize("page", [360, 1280], indirect=True)
def test_every_action_on_rows_with_markup(page, tmp_path):
    rows = [{"text": f"{TEXT} number {n} {'needle' * (n > 26)}", COLUMN: n % 3} for n in range(30)]
    for row, label in zip(rows, LABELS, strict=False):
        row["label"] = label
    with serving(tmp_path / "m.tally", data=write(tmp_path / "data.jsonl", rows)) as server:
        server.post("/undo", [])  # It waits for the first model.
        page.goto(f"{server.url}/#token={server.token}")
        has(page, 2)
        expect(page.locator("#cells .tb-text")).to_contain_text(TEXT)
        expect(page.locator("#cells dt")).to_have_text(["text", COLUMN])
        asked, likeliest = page.locator("#cells").text_content(), page.locator(".marked bdi").text_content()
        page.keyboard.press("Enter")
        has(page, 3)
        assert saved(tmp_path)[-1]["label"] == likeliest
        page.keyboard.press("u")
        has(page, 2)
        assert page.locator("#cells").text_content() == asked and len(saved(tmp_path)) == 2
        page.keyboard.press("s")
        expect(page.locator("#recent")).to_contain_text("Skipped")

        page.keyboard.press("/")
        page.keyboard.type("NEEDLE\n")
        expect(page.locator("#found")).to_have_text("3 rows found.")
        page.get_by_label("All of these").press("Space")
        page.get_by_label("ticked rows").fill("=rare")
        page.keyboard.press("Enter")
        page.keyboard.press("Enter")
        has(page, 5)
        assert_fits_and_runs_no_markup(page)

        for old, new in (LABELS[0], "renamed"), (LABELS[1], "renamed"):
            page.get_by_label("class to rename").select_option(old)
            page.get_by_label("New name").fill(new)
            page.keyboard.press("Enter")
            expect(page.get_by_label("New name")).to_have_value("")
        assert tb.load(server.model).classes_.tolist() == ["=rare", "renamed"]
        with page.expect_download() as download:
            page.get_by_role("button", name="Download").press("Enter")
        with download.value.path().open(encoding="utf-8") as file:
            got = list(csv.DictReader(file))
    assert [row["text"] for row in got] == [row["text"] for row in rows]
    assert [row["label"] for row in got] == ["renamed"] * 2 + [""] * 25 + ["'=rare"] * 3
    assert [float(row["confidence"]) for row in got] == pytest.approx(
        tb.load(server.model).predict_proba(rows).max(axis=1)
    )


def test_rows_get_any_number_of_tags(page, tmp_path):
    data = write(tmp_path / "data.jsonl", [{"text": f"{TEXT} {n}"} for n in range(6)])
    with serving(tmp_path / "m.tally", "--tags", data=data) as server:
        page.goto(f"{server.url}/#token={server.token}")
        for done, tags in enumerate([LABELS, LABELS[1:], []]):
            has(page, done)
            for tag in sorted(set(tags) ^ set(page.locator(".marked bdi").all_text_contents())):
                pick(page, tag)
            page.keyboard.press("Enter")
        has(page, 3)
        assert_fits_and_runs_no_markup(page)
        server.post("/undo", [])  # It waits for the model.
    assert [row["label"] for row in saved(tmp_path)] == [LABELS, LABELS[1:], []]
    for model in tb.load(server.model), tb.train(tmp_path / "m.labels.jsonl"):
        assert isinstance(model, tb.Tagger) and model.summary().class_rows == [1, 2]
