"""A labelling session: what it asks, what it says of the model, and that it loses no label."""

import json
import os
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny_encoder
from serving import eventually, serving
from support import people, topics

import tallybayes as tb
from tallybayes.features.encoders.encoder import Encoder
from tallybayes.labelling.start import Job, started

CSV = 'text,id,label\n"=a\r\nb",007,\ncheap pills,8,spam\nteam lunch,9,\nteam lunch,9,\n"  x, y",10,?\n'


def job_for(data, labels="labels.jsonl", **choices):
    paths = [str(data)], str(data.parent / "m.tally"), str(data.parent / labels)
    return replace(Job(*paths, "label", ["?"], None, False, None, None, {}, 1), **choices)


@contextmanager
def session_of(data, labels="labels.jsonl", **choices):
    with started(job_for(data, labels, **choices)) as session:
        session.catch_up().result()
        yield session
    assert not session.problem


def answer(session, truth, n):
    for _ in range(n):
        if session.needs_rows:
            session.catch_up().result()
        session.answer({session.row(): truth[session.row()]})
    session.catch_up().result()


def parquet(folder, **columns):
    pq.write_table(pa.table(columns), path := folder / "data.parquet")
    return path


@pytest.fixture
def data(tmp_path):
    (path := tmp_path / "data.csv").write_bytes(CSV.encode())
    return path


@pytest.mark.parametrize("labels", ["labels.jsonl", "labels.csv", "labels.parquet"])
def test_a_session_resumes_from_labels_in_any_format(data, labels):
    answers = {1: "spam", 0: "=odd", 2: "ham", 4: None}
    with session_of(data, labels) as session:
        assert session.labels.answers == {1: "spam"} and sorted(session.pool.order) == [0, 1, 2, 4]
        session.answer(answers)
        assert session.row() is None
    with session_of(data, labels) as session:
        assert list(session.labels.answers.items()) == list(answers.items())
    assert tb.train(data.parent / labels).summary().rows == 3


def test_labels_are_numbers_only_while_all_are(tmp_path):
    with session_of(parquet(tmp_path, text=list("abcd"))) as session:
        for row, expected in enumerate([[1], [1, 2], ["1", "2", "x"], ["1", "2", "x", "1"]]):
            session.answer({row: str(expected[-1])})
            lines = (tmp_path / "labels.jsonl").read_text("utf-8").splitlines()
            assert [json.loads(line)["label"] for line in lines] == expected


@pytest.mark.parametrize("labels", ["labels.jsonl", "labels.csv"])
def test_a_table_with_gaps_and_dates_resumes_and_its_model_answers_the_file(tmp_path, labels):
    X, y = people(300)
    with session_of(data := parquet(tmp_path, **X), labels) as session:
        answer(session, np.where(y == "yes", "1", "0").tolist(), 60)
    with session_of(data, labels) as again:
        assert again.labels.answers == session.labels.answers and again.pool.batch.rows == 300
    assert set(tb.load(tmp_path / "m.tally").predict(data).tolist()) <= {0, 1}


def test_dates_are_read_as_the_whole_file_shows_and_ignored_columns_are_kept(tmp_path):
    (data := tmp_path / "data.csv").write_text("id,day\n1,02/03/2024\n2,03/02/2024\n3,25/12/2024\n")
    for answers in {0: "March", 1: "February"}, {}:
        with session_of(data, features={"id": None}) as session:
            session.answer(answers)
    assert tb.load(tmp_path / "m.tally").predict([{"day": "02/03/2024"}]).tolist() == ["March"]
    assert (tmp_path / "labels.jsonl").read_text().startswith('{"id": "1", "day": "02/03/2024", "label"')


def test_labels_follow_their_rows_and_outlive_them(data):
    with session_of(data) as session:
        session.answer({0: "odd", 2: "ham"})
    data.write_text("id,text\n11,new row\n9,team lunch\n")
    with pytest.warns(tb.Notice, match="2 rows .* not in the data"), session_of(data) as session:
        assert session.row() == 0 and session.labels.answers[1] == "ham"
        session.answer({0: "new"})
    for model in tb.load(data.parent / "m.tally"), tb.train(data.parent / "labels.jsonl"):
        assert model.classes_.tolist() == ["ham", "new", "odd", "spam"]


def test_a_merge_can_be_undone_and_a_renaming_outlasts_the_datas_own_label(data):
    with session_of(data) as session:
        session.answer({0: "junk", 2: "ham"})
        session.labels.rename("junk", "ham")
        session.undo()
        session.labels.rename("spam", "junk")
    with pytest.warns(tb.Notice, match="takes the place"), session_of(data) as session:
        assert session.labels.answers == {0: "junk", 1: "junk", 2: "ham"}


def test_the_estimate_is_of_the_random_rows_although_the_others_are_all_coin_flips(tmp_path):
    random = np.random.default_rng(0)
    words = random.choice(["good", "bad", "unclear"], 1500, p=[0.42, 0.42, 0.16])
    truth = np.where(words == "unclear", random.choice(["good", "bad"], 1500), words).tolist()
    texts = [f"it was {word} said n{at}" for at, word in enumerate(words)]
    with session_of(parquet(tmp_path, text=texts)) as session:
        answer(session, truth, 200)
    assert np.mean(words[list(session.labels.answers)] == "unclear") > 0.5
    model, (low, high) = tb.load(tmp_path / "m.tally"), session.progress["range"]
    estimate = model.summary().estimate
    assert estimate["accuracy"] == session.progress["value"] > 0.8 and low < 0.92 < high
    assert 40 <= estimate["sampled"] < 60
    assert [rows for rows, _ in session.progress["curve"]] == [10, 20, 40, 80, 200]
    assert np.mean(model.decide(texts, accuracy=0.9) != None) > 0.7  # noqa: E711


def test_a_tagger_is_measured_on_the_random_rows_and_resumes(tmp_path):
    random = np.random.default_rng(0)
    words = random.choice(["loaf", "brie", "loaf brie", "knife", "unclear"], 1500)
    tags = {"loaf": ("bread",), "brie": ("cheese",), "loaf brie": ("bread", "cheese"), "knife": ()}
    truth = [tags.get(word, tags[random.choice(list(tags))]) for word in words]
    data = parquet(tmp_path, text=[f"it was {word} said n{at}" for at, word in enumerate(words)])
    with session_of(data, tags=True) as session:
        answer(session, truth, 200)
    assert np.mean(words[list(session.labels.answers)] == "unclear") > 0.5
    estimate, (low, high) = tb.load(tmp_path / "m.tally").summary().estimate, session.progress["range"]
    assert estimate["micro_f1"] == session.progress["value"] > 0.8 and low < 0.89 < high
    assert 40 <= estimate["sampled"] < 60
    with session_of(data) as again:
        assert again.tagging and again.labels.answers == session.labels.answers


def test_tags_in_one_cell_are_read_as_train_reads_them(tmp_path):
    data = parquet(tmp_path, text=list("abcde"), label=["bug; login", "['bug', 'crash']", "[]", "bug", ""])
    with session_of(data, split_labels=";") as session:
        assert session.labels.answers == {0: ("bug", "login"), 1: ("bug", "crash"), 2: (), 3: ("bug",)}
    assert session.fit.model.classes_.tolist() == tb.train(data, split_labels=";").classes_.tolist()


def test_rows_that_came_labelled_count_but_are_not_taken_for_a_fair_draw(tmp_path):
    texts, labels = topics(600)
    with session_of(parquet(tmp_path, text=texts, label=[*map(str, labels[:100]), *[None] * 500])) as session:
        assert session.progress is None
    summary = tb.load(tmp_path / "m.tally").summary()
    assert (summary.rows, summary.estimate, summary.thresholds) == (100, None, [])


def test_the_start_meets_small_topics(tmp_path):
    topic = np.minimum(np.arange(600) // 10, 12)  # Twelve topics of ten rows, and one of the rest.
    texts = [f"a{one} b{one} c{one} n{at}" for at, one in enumerate(topic)]
    with session_of(parquet(tmp_path, text=texts)) as session:
        answer(session, [f"topic {one}" for one in topic], 20)
    assert len(set(session.labels.answers.values())) == 13


def test_each_text_is_encoded_once_even_across_a_restart(tmp_path, monkeypatch):
    encoder, encoded, vector = tiny_encoder.build(tmp_path / "encoder"), [], Encoder.vector
    meanings = [(name, word) for name, words in tiny_encoder.MEANINGS.items() for word in words] * 10
    texts = [f"{word} please {at}" for at, (_, word) in enumerate(meanings)]
    monkeypatch.setattr(Encoder, "vector", lambda self, text: encoded.append(text) or vector(self, text))
    for _ in range(2):
        with session_of(parquet(tmp_path, text=texts), encoder=encoder) as session:
            eventually(lambda: not session.busy)
            answer(session, [name for name, _ in meanings], 20)
    assert sorted(text for text in encoded if text != "a") == sorted(texts)
    assert tb.load(tmp_path / "m.tally").predict(["courier", "cash"]).tolist() == ["parcel", "money"]


def test_private_data_gives_private_files(data):
    data.chmod(0o600)
    with session_of(data) as session:
        session.answer({2: "ham"})
    assert {(data.parent / name).stat().st_mode & 0o777 for name in ("labels.jsonl", "m.tally")} == {0o600}


@pytest.mark.parametrize(
    ("other", "labels", "message"),
    [
        ("m.tally", "labels.jsonl", "it would be replaced"),
        ("other.csv", "other.csv", "labels of other data"),
        ("other.csv", "data.csv", "written into the data"),
        ("other.csv", "gone/labels.csv", "The folder of"),
        ("other.csv", "labels.xlsx", "End --labels with"),
    ],
)
def test_nothing_of_the_users_is_overwritten(data, other, labels, message):
    (data.parent / other).write_text(content := "body,label\nhello,ham\n")
    with pytest.raises(tb.InputError, match=message), session_of(data, labels):
        pass
    assert (data.parent / other).read_text() == content and data.read_bytes() == CSV.encode()


def test_another_session_or_editor_is_not_overwritten(data):
    with session_of(data) as session:
        with pytest.raises(tb.InputError, match="Another command is labelling"), session_of(data):
            pass
        (data.parent / "labels.jsonl").write_text("edited")
        with pytest.raises(tb.InputError, match="Another program has changed"):
            session.answer({2: "ham"})
    assert (data.parent / "labels.jsonl").read_text() == "edited"


@pytest.mark.parametrize("lesson", ["partial_fit", "correct"])
def test_a_model_that_was_taught_elsewhere_is_not_replaced(data, lesson):
    with started(job_for(data)) as session:
        session.answer({0: "ham", 2: "ham"})
        session.catch_up().result()
        model = tb.load(path := data.parent / "m.tally")
        getattr(model, lesson)([{"text": "cheap pills", "id": 8}], ["eggs"]).save(path)
        session.answer({4: None})
    assert "taught more than these labels" in session.problem
    with pytest.raises(tb.InputError, match="Move or delete it"), session_of(data):
        pass
    assert "eggs" in tb.load(path).classes_


def test_a_model_that_has_labels_since_taken_back_is_replaced(data):
    with session_of(data) as session:
        session.answer({2: "ham"})
        session.catch_up().result()
        session.undo()
    with session_of(data) as session:
        session.answer({2: "eggs"})
    assert tb.load(data.parent / "m.tally").classes_.tolist() == ["eggs", "spam"]


def test_further_words_for_a_gap_are_remembered(tmp_path):
    (data := tmp_path / "data.csv").write_text("stars\n1.5\nNEW\n" + "".join(f"{n}.25\n" for n in range(60)))
    for answers in {0: "low", 1: "new", 61: "high"}, {}:
        with session_of(data, reading={"missing": ("NEW",)}) as session:
            session.answer(answers)
    model = tb.load(tmp_path / "m.tally")
    assert model.predict_proba([{"stars": "NEW"}]) == pytest.approx(model.predict_proba([{"stars": None}]))


def test_requests_need_the_token_are_safe_to_repeat_and_fail_whole(data):
    full_on_request = f"""
import errno, os
def replace(*paths, real=os.replace):
    if os.path.exists({str(full := data.parent / "full")!r}):
        raise OSError(errno.ENOSPC, "No space left on device")
    real(*paths)
os.replace = replace
"""
    with serving(data.parent / "m.tally", data=data, token=None, prelude=full_on_request) as server:
        for route in "/state", "/download", "/label", "/search":
            assert server.client.get(route, headers={"Authorization": ""}).status_code == 401
        row = server.client.get("/state").json()["row"]["id"]
        for rows, label in (["gone"], "ham"), ([row], " "), ([row], ["a", "b"]), ([row], "a\nb"):
            assert server.post("/label", rows, label=label).status_code == 400
        full.touch()
        refused = server.post("/label", [row], label="ham")
        assert refused.status_code == 503 and "No space left" in refused.json()["error"]
        os.unlink(full)
        server.post("/label", [row], label="eggs")
        changes = {server.post("/label", [row], label="ham").json()["change"] for _ in range(2)}
        for change in [*changes] * 2:
            assert server.post("/undo", [], change=change).json()["row"]["label"] == "eggs"
    assert json.loads((data.parent / "m.labels.jsonl").read_text().splitlines()[-1])["label"] == "eggs"
