"""Teaching a real server process: what is acknowledged is on disk, once, whatever happens."""

import itertools
import json
import os
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest
from serving import eventually, serving, spam_model
from support import T, assert_same_counts, textbook

import tallybayes as tb
from tallybayes.atomic import locked
from tallybayes.cli import main

LUNCH = [{"text": "lunch today", "label": "ham"}]


def rows_on_disk(path):
    return tb.load(path).summary().rows


def update(path, tmp_path):
    (data := tmp_path / "more.csv").write_text("text,label\nbuy now,spam\n")
    assert main(["update", str(path), str(data)]) == 0


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with serving(spam_model(tmp_path_factory.mktemp("lessons")), "--learn", token=None) as server:
        yield server


@pytest.fixture
def server(shared_server):
    """With the model of three rows."""
    return shared_server.switch_to(textbook().fit(*T))


def test_learning_makes_up_a_token(server):
    assert len(server.token) >= 32
    assert (
        server.client.post("/learn", json={"rows": LUNCH}, headers={"Authorization": ""}).status_code == 401
    )


def test_an_acknowledged_lesson_is_in_the_file_and_in_the_next_answer(server):
    assert server.post("/learn", LUNCH).json() == {"rows": 4}
    assert_same_counts(tb.load(server.model), textbook().fit([*T[0], "lunch today"], [*T[1], "ham"]))
    assert server.answers(["lunch"])[0]["prediction"] == "ham"
    assert server.post("/forget", LUNCH).json() == {"rows": 3}
    assert_same_counts(tb.load(server.model), textbook().fit(*T))


def test_a_correction_moves_every_copy_and_outlasts_a_kill(tmp_path):
    X, y = ["uber"] * 118 + ["pizza", "train"], ["food"] * 119 + ["travel"]
    tb.NaiveBayes().fit(X, y).save(path := tmp_path / "spending.tally")
    rows = [{"text": "uber", "label": "travel"}, {"text": "rent", "label": "home"}]
    with serving(path, "--learn") as server:
        assert server.post("/correct", rows, "k").json() == (first := {"rows": 121, "was": [["food"], []]})
    with serving(path, "--learn") as server:
        assert [answer["prediction"] for answer in server.answers(["uber", "rent"])] == ["travel", "home"]
        assert server.post("/correct", rows).json() == {"rows": 121, "was": [["travel"], ["home"]]}
        assert tb.load(path).summary().class_rows == [1, 1, 119]
        server.post("/correct", [{"text": "uber", "label": "home"}])
        assert server.post("/correct", rows, "k").json() == first  # A late retry undoes nothing.
        assert server.answers(["uber"])[0]["prediction"] == "home"


def test_a_tagger_takes_lists_or_cells_as_its_table_had_them(server, tmp_path):
    (data := tmp_path / "food.csv").write_text("text,label\nloaf,bread\nbrie,cheese\ntoastie,bread|cheese\n")
    tb.train(data, split_labels="|").save(server.model)
    eventually(lambda: server.client.get("/model").json().get("tagged"))
    rows = [{"text": "loaf", "label": []}, {"text": "fondue", "label": "cheese | wine"}]
    assert server.post("/correct", rows).json() == {"rows": 4, "was": [[["bread"]], []]}
    assert [answer["prediction"] for answer in server.answers(["loaf", "fondue"])] == [[], ["cheese", "wine"]]
    assert server.post("/forget", [{"text": "fondue", "label": ["wine", "cheese"]}]).json() == {"rows": 3}
    server.post("/correct", [{"text": "raclette", "label": "['cheese', 'wine']"}])
    assert server.answers(["raclette"])[0]["prediction"] == ["cheese", "wine"]


def test_the_pages_undo_restores_a_taggers_earlier_correction(server):
    X, y = ["loaf", "brie", "toastie"], [["bread"], ["cheese"], ["bread", "cheese"]]
    server.switch_to(tb.Tagger().fit(X, y).correct(["loaf"], [[]]))
    before, rows = server.answers(X, proba=True), [{"text": "loaf", "label": ["cheese"]}]
    done = server.post("/page/correct", rows).json()
    corrected, odd_pin = server.answers([*X, "loaf brie"], proba=True), {"was": [[]], "pinned": [[{}]]}
    for bad_rows, options in (rows, {}), (rows * 2, {"was": [], "pinned": []}), (rows, odd_pin):
        assert server.post("/page/undo", bad_rows, **options).status_code == 400
    assert server.answers([*X, "loaf brie"], proba=True) == corrected
    server.post("/page/undo", rows, was=done["was"][0], pinned=done["pinned"]).raise_for_status()
    assert server.answers(X, proba=True) == before


def test_rows_are_counted_by_the_weights_that_they_were_given(server):
    tb.NaiveBayes().fit(*T, sample_weight=[1000] * 3).save(server.model)
    eventually(lambda: server.metric("tallybayes_model_rows") == 3000)
    assert server.post("/learn", LUNCH).json() == {"rows": 3001}


def test_a_model_can_lose_all_its_rows_and_start_again(server):
    rows = [{"text": text, "label": label} for text, label in zip(*T, strict=True)]
    assert server.post("/forget", rows).json() == {"rows": 0}
    assert server.post("/predict", ["cheap"]).status_code == 409
    assert server.client.get("/model").json()["rows"] == 0
    server.post("/learn", rows)
    assert server.answers(["cheap"])[0]["confidence"] == pytest.approx(14 / 17)


@pytest.mark.parametrize(
    ("route", "row", "message"),
    [
        ("/learn", "no label", "Row 1 has no label"),
        ("/learn", {"text": "hello", "label": ""}, "Row 1 has no label"),
        ("/learn", {"txet": "hello", "label": "ham"}, "'text'"),
        ("/learn", {"text": "hello", "label": ["ham", "spam"]}, "Several labels"),
        ("/forget", {"text": "never learned", "label": "ham"}, "Nothing was changed"),
    ],
)
def test_a_bad_row_refuses_its_whole_lesson(server, route, row, message):
    before = server.model.read_bytes()
    response = server.post(route, [{"text": "cheap pills", "label": "spam"}, row])
    assert response.status_code == 400 and message in response.json()["error"]
    assert server.model.read_bytes() == before and "never" not in server.log()


def test_lessons_wait_for_the_lock_and_are_saved_together(server):
    saves = server.metric("tallybayes_save_seconds_count")
    bodies = [("/learn", LUNCH)] * 10 + [("/learn", LUNCH, "twice")] * 2 + [("/learn", ["bad"])]
    with ThreadPoolExecutor(len(bodies)) as pool:
        with locked(str(server.model)):
            waiting = [pool.submit(server.post, *body) for body in bodies]
            time.sleep(1)
            assert not any(lesson.done() for lesson in waiting)
            assert server.answers(["cheap"])[0]["confidence"] == pytest.approx(14 / 17)
        assert [lesson.result().status_code for lesson in waiting] == [200] * 12 + [400]
    assert rows_on_disk(server.model) == 3 + 11
    assert server.metric("tallybayes_save_seconds_count") - saves < 11


def test_lessons_and_updates_from_the_command_line_all_count(server, tmp_path):
    with ThreadPoolExecutor(3) as pool:
        lessons = [pool.submit(server.post, "/learn", LUNCH) for _ in range(40)]
        for _ in range(5):
            update(server.model, tmp_path)
    assert {lesson.result().status_code for lesson in lessons} == {200}
    assert rows_on_disk(server.model) == 3 + 40 + 5
    eventually(lambda: server.client.get("/model").json()["rows"] == 48)


def test_a_key_counts_once_for_a_day_and_only_for_its_own_request(server):
    assert server.post("/learn", ["bad"], "k").status_code == 400  # A refusal does not use the key up.
    assert server.post("/learn", LUNCH, "k").json() == {"rows": 4}
    server.post("/learn", LUNCH)
    again = server.post("/learn", [dict(reversed(LUNCH[0].items()))], "k")
    assert again.json() == {"rows": 4} and again.headers["Idempotent-Replayed"] == "true"
    assert server.post("/forget", LUNCH, "k").status_code == 422
    assert server.post("/learn", LUNCH * 2, "k").status_code == 422
    assert rows_on_disk(server.model) == 5
    for hours, rows in (23, 4), (2, 6):
        with closing(sqlite3.connect(f"{server.model}.keys")) as receipts, receipts:
            receipts.execute("UPDATE lessons SET time = time - ?", [hours * 3600])
        assert server.post("/learn", LUNCH, "k").json() == {"rows": rows}


def test_a_key_is_replayed_only_by_a_model_that_has_its_lesson(server):
    def teach(key):
        return "Idempotent-Replayed" in server.post("/learn", LUNCH, key).headers, rows_on_disk(server.model)

    teach("first")
    backup = server.model.read_bytes()
    teach("second")
    assert teach("first") == teach("second") == (True, 5)
    server.model.write_bytes(backup)
    assert [teach("first"), teach("second"), teach("second")] == [(True, 4), (False, 5), (True, 5)]
    spam_model(server.model.parent)
    assert teach("first") == (False, 4)


def test_a_lessons_notices_come_in_a_header(server):
    tb.NaiveBayes().fit(*T).save(server.model)
    response = server.post("/learn", [{"text": f"word{n}", "label": "ham"} for n in range(1000)])
    assert "retune" in json.loads(response.headers["Tallybayes-Notices"])[0]


def test_a_replaced_file_is_picked_up_without_dropping_a_request(server):
    textbook().fit(["cheap", "dear"], ["new", "other"]).save(server.model)
    eventually(lambda: server.answers(["cheap"])[0]["prediction"] == "new")


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(path.read_bytes()[:-9]), os.unlink])
def test_a_damaged_or_missing_file_leaves_the_old_model_serving(server, damage):
    whole = server.model.read_bytes()
    damage(server.model)
    eventually(lambda: server.metric("tallybayes_model_stale"))
    assert server.answers(["cheap"])[0]["confidence"] == pytest.approx(14 / 17)
    assert server.post("/learn", LUNCH).status_code == 503
    assert "Still serving the previous model" in server.log()
    server.model.write_bytes(whole)
    eventually(lambda: not server.metric("tallybayes_model_stale"))
    assert server.post("/learn", LUNCH).json() == {"rows": 4}


def test_a_lesson_that_cannot_be_saved_is_not_served_and_can_be_retried(tmp_path):
    full_once = """
import errno, os
def full(*_, real=os.replace):
    os.replace = real
    raise OSError(errno.ENOSPC, "No space left on device")
os.replace = full
"""
    with serving(spam_model(tmp_path), "--learn", prelude=full_once) as server:
        refused = server.post("/learn", LUNCH, "k")
        assert refused.status_code == 503 and "No space left" in refused.json()["error"]
        assert server.client.get("/model").json()["rows"] == 3 and not list(tmp_path.glob(".*"))
        assert server.post("/learn", LUNCH, "k").json() == {"rows": 4}
        assert rows_on_disk(server.model) == 4


@pytest.mark.parametrize("renamed", [False, True], ids=["before", "after"])
def test_a_retry_counts_once_after_a_kill_on_either_side_of_the_rename(tmp_path, renamed):
    die = f"""
import os
def replace(*paths, real=os.replace):
    if {renamed}:
        real(*paths)
    os.kill(os.getpid(), {signal.SIGKILL:d})
os.replace = replace
"""
    path = spam_model(tmp_path)
    with serving(path, "--learn", prelude=die) as server, pytest.raises(httpx.TransportError):
        server.post("/learn", LUNCH, "k")
    assert rows_on_disk(path) == 3 + renamed
    update(path, tmp_path)  # So that the file's contents cannot tell what happened.
    with serving(path, "--learn") as server:
        assert server.post("/learn", LUNCH, "k").status_code == 200
    assert rows_on_disk(path) == 5 and not list(tmp_path.glob(".*"))


def test_a_kill_amid_concurrent_lessons_loses_none_that_was_acknowledged(tmp_path):
    path, numbers, sent, acknowledged = spam_model(tmp_path), itertools.count(), [], []

    def teach(server, word):
        return server.post("/learn", [{"text": word, "label": "ham"}], key=word).raise_for_status()

    def teach_until_killed(server):
        with suppress(httpx.TransportError):
            while True:
                sent.append(word := f"lesson{next(numbers)}")
                teach(server, word)
                acknowledged.append(word)

    def counts():
        return {top.feature: top.count for top in tb.load(path).top_features("ham", 100_000)}

    with ThreadPoolExecutor(8) as pool, serving(path, "--learn") as server:
        teachers = [pool.submit(teach_until_killed, server) for _ in range(8)]
        eventually(lambda: len(acknowledged) >= 60)
        server.process.kill()
        for teacher in teachers:
            teacher.result()
    assert set(acknowledged) <= set(counts()) and len(acknowledged) < len(sent)
    with serving(path, "--learn") as server:
        for word in sent:
            teach(server, word)
    assert set(map(counts().get, sent)) == {1} and rows_on_disk(path) == 3 + len(sent)


def test_a_pruned_model_cannot_be_served_with_learn(tmp_path):
    textbook().fit(*T).prune(1).save(path := tmp_path / "pruned.tally")
    with pytest.raises(AssertionError, match="Error: A pruned model"), serving(path, "--learn"):
        pass
