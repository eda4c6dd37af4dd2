"""Mail in files, mailboxes and folders, and the header that `filter` adds."""

import email
import email.policy
import gzip
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from reading_tools import pipe, places, read, write

import tallybayes as tb
from tallybayes import limits
from tallybayes.files import formats, mail

MAIL = {"text": "bytes"}
ENVELOPE = b"From ann@example.org Mon Jan  1 09:00:00 2024\n"


def letter(body):
    return b"From: ann@example.org\nSubject: note\n\n" + body.encode("latin-1") + b"\n"


def mailbox(*bodies):
    return b"".join(ENVELOPE + letter(body) + b"\n" for body in bodies)


def folder(files):
    for name, content in files.items():
        Path("mail", name).parent.mkdir(parents=True, exist_ok=True)
        write(Path("mail", name), content)
    return "mail"


def test_a_mailbox_has_a_row_for_each_message():
    boxes = {f"{label}/box": mailbox(*(f"{label} {n}" for n in range(200))) for label in ("ham", "spam")}
    model = tb.train(folder(boxes))
    assert model.summary().rows == 400
    assert model.predict([letter("spam").decode(), "ham"]).tolist() == ["spam", "ham"]


def test_class_folders_may_mix_every_way_to_store_mail():
    path = folder(
        {
            "a/1.eml": letter("café"),
            "a/0002.3f2a": letter("no extension"),
            "b/Inbox": mailbox("one", "two"),
            "b/Inbox.msf": "an index",
            "b/Trash": "",
            "b/old.mbox.gz": gzip.compress(mailbox("three")),
            "c/cur/1;2,S": ENVELOPE + letter("quoting\n\n" + mailbox("x").decode()),
            "c/new/2": b"malformed",
            "c/tmp/3": letter("half delivered"),
            "c/dovecot-uidlist": "3 V1 N4",
        }
    )
    found = read(path)
    assert found["label"] == list("aabbbcc")
    assert found["text"][1] == letter("café")
    assert places(path, target="label", others=True)[3] == f"{Path('mail/b/Inbox')}, message 2"
    assert len(read("mail/c", columns=MAIL)["text"]) == 2
    with pytest.raises(tb.InputError, match="has no labels"):
        read("mail/c")


@pytest.mark.parametrize("content", [letter("text\nFrom here on\nlines, café"), b"no\nheaders"])
def test_one_message_is_one_row(content, monkeypatch):
    assert read(write("message", content), columns=MAIL) == {"text": [content]}
    assert read(pipe(monkeypatch, content), columns=MAIL, once=True) == {"text": [content]}


def test_a_mail_model_also_reads_tables_of_messages(monkeypatch):
    assert read(write("a", 'id,body\n1,"To: x\n\nhi"\n'), columns={"body": "bytes"}) == {
        "body": [b"To: x\n\nhi"]
    }
    assert read(pipe(monkeypatch, '{"text": "To: x"}\n'), columns=MAIL, once=True) == {"text": [b"To: x"]}


def test_texts_and_tables_that_only_resemble_mail_are_not_mail():
    assert read(folder({"a/1.txt": "Subject: x\nbody"}))["text"] == ["Subject: x\nbody"]
    assert read(write("export", "From: May\nTo: June\n\ntext,label\nx,a\n")) == {
        "text": ["x"],
        "label": ["a"],
    }


def test_a_text_model_reads_messages_as_texts():
    path = folder({"a/1.eml": letter("x")})
    assert read(path, columns={"text": "string"}) == {"text": [letter("x").decode()]}
    assert read("mail/a/1.eml", columns={"text": "string"}) == {"text": [letter("x").decode()]}


def test_without_the_extra_a_folder_of_messages_is_still_read(monkeypatch):
    monkeypatch.setattr(formats, "find_spec", lambda name: None)
    with pytest.warns(tb.Notice, match="'mail' extra"):
        assert read(folder({"a/1.eml": letter("x")}))["text"] == [letter("x").decode()]


@pytest.mark.parametrize("cells", ["bytes", "string"])
def test_mail_without_a_class_asks_for_one(cells):
    with pytest.raises(tb.InputError, match="--label"):
        read(write("message.eml", letter("x")), target="label", columns={"text": cells})


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("size", [1, 7, 100, 10_000])
def test_mailboxes_split_alike_in_blocks_of_any_size(size, line_end, monkeypatch):
    monkeypatch.setattr(limits, "MAIL_BYTES", 1200)
    bodies = "one\n\nFrom the desk\nhttp://x", "long\n" * 1000, "", "From 9:00 on\nthree"
    expected = [mailbox(body).replace(b"\n", line_end) for body in bodies]
    whole = b"".join(expected)
    blocks = (whole[at : at + size] for at in range(0, len(whole), size))
    assert list(mail.split_mailbox(blocks)) == [message[:1200] for message in expected]


def bodies(path):
    return [mail.as_sent(text).partition(b"\n\n")[2].decode() for text in read(path, columns=MAIL)["text"]]


def test_a_bare_from_separates_thunderbirds_messages():
    box = b"".join(b"From \nX-Mozilla-Status: 0001\n" + letter(f"{n}\nFrom \nhttp://x") for n in range(20))
    assert bodies(write("Inbox", box.replace(b"\n", b"\r\n"))) == [f"{n}\nFrom \nhttp://x" for n in range(20)]


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("size", [7, 10_000])
def test_a_stated_length_keeps_a_quoted_message_in_unless_it_is_stale(size, line_end):
    def stating(body, error=0):
        length = len(body.replace(b"\n", line_end)) + error
        return (ENVELOPE + b"To: a\nContent-Length: %d\n\n%s\n" % (length, body)).replace(b"\n", line_end)

    quoting = stating(b"Two of hers:\n\n" + mailbox("one", "two") + b"Bye\n")
    expected = [quoting, stating(b"a\n", 30), stating(b"b\n", -1), stating(b"c\n", 9999), quoting]
    whole = b"".join(expected)
    assert list(mail.split_mailbox(whole[at : at + size] for at in range(0, len(whole), size))) == expected


def marked(header, body):
    return ENVELOPE + header.encode() + b"\n" + letter(body) + b"\n"


def emlx(body, flags):
    plist = b"<?xml?>\n<plist><dict><key>flags</key>\n<integer>%d</integer></dict></plist>" % flags
    return b"%-10d\n%s%s" % (len(letter(body)), letter(body), plist)


@pytest.mark.parametrize(
    "files",
    [
        {"Inbox": marked("X-Mozilla-Status: 0009", "gone") + marked("X-Mozilla-Status: 0011", "here")},
        {
            "INBOX": marked("X-Mozilla-Status2: 00200000", "gone")
            + marked("X-Mozilla-Status2: 10010000", "here")
        },
        {"mbox": marked("X-Status: AD", "gone") + marked("X-Status: AF", "here")},
        {"mbox": marked("X-Evolution: 0000002a-0012", "gone") + marked("X-Evolution: 00000022-0010", "here")},
        {"mbox": marked("X-IMAP: 1 2", "gone") + marked("X-IMAPbase: 1 2", "here")},
        pytest.param(
            {"cur/1:2,ST": letter("gone"), "cur/2:2,S": letter("here")},
            marks=pytest.mark.skipif(sys.platform == "win32", reason="no file's name has a colon"),
        ),
        {"cur/1;2,ST": letter("gone"), "cur/2;2,S": b"X-Status: D\n" + letter("here")},
        {",1": letter("gone"), "2": letter("here")},
        {
            "In.mbox/Data/Messages/1.emlx": emlx("gone", 8590195715),
            "In.mbox/Data/Messages/2.emlx": emlx("here", 8590195713),
            "In.mbox/Data/Attachments/2/2/notes.txt": "an attachment",
            "In.mbox/Info.plist": "<plist/>",
        },
    ],
    ids=[
        "Thunderbird",
        "its IMAP",
        "mutt",
        "Evolution",
        "a server's note",
        "Maildir",
        "on NTFS",
        "MH",
        "Apple Mail",
    ],
)
def test_deleted_messages_are_left_out_and_counted(files):
    path = folder(
        {"spam/1.eml": letter("junk")} | {f"ham/{name}": content for name, content in files.items()}
    )
    with pytest.warns(tb.Notice, match="marked as deleted are left out: 1"):
        assert bodies(path) == ["here", "junk"]
    with pytest.warns(tb.Notice, match="marked as deleted") as notices:
        model = tb.train(path, tune=False)
    assert len(notices) == 1 and model.summary().rows == 2
    assert {top.feature for top in model.top_features("ham", 99) if top.column == "body"} <= {"here", "junk"}


def test_a_deleted_message_keeps_its_number_and_is_read_if_named_alone():
    write("Inbox", marked("X-Status: D", "gone") + marked("Status: RO", "here"))
    with pytest.warns(tb.Notice, match="marked as deleted"):
        assert places("Inbox", columns=MAIL) == ["Inbox, message 2"]
    assert bodies(write("saved.eml", marked("X-Status: D", "gone"))) == ["gone"]


def test_a_takeout_mailbox_is_told_how_to_get_classes():
    write("All mail.mbox", marked("X-Gmail-Labels: Inbox,Opened", "a") + marked("X-Gmail-Labels: Spam", "b"))
    with pytest.raises(tb.InputError, match=r"subfolder for each class.*X-Gmail-Labels.*Takeout"):
        tb.train("All mail.mbox")


def test_a_mailbox_may_end_its_lines_with_returns():
    assert list(mail.split_mailbox([mailbox("a", "b").replace(b"\n", b"\r")])) == [mailbox("a"), mailbox("b")]


VERDICT = b"X-Tallybayes: spam; confidence=0.5000"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"To: a\n\nX-Tallybayes: x\n\xff", b"%s\nTo: a\n\nX-Tallybayes: x\n\xff"),
        (ENVELOPE + b"To: a\r\n\r\nhi", ENVELOPE + b"%s\r\nTo: a\r\n\r\nhi"),
        (b"x-TALLYBAYES : ham;\n\tmore\nTo: a\nX-Tallybayes:ham\n\n", b"%s\nTo: a\n\n"),
        (b"To: a\n\r\nX-Tallybayes: ham\nX-Tallybayes-Not: x\n\n", b"%s\nTo: a\n\r\nX-Tallybayes-Not: x\n\n"),
        (b" ham\nTo: a\n\n", b" ham\n%s\nTo: a\n\n"),
        (b"", b"%s\n"),
    ],
)
def test_the_verdict_replaces_forged_ones_and_changes_nothing_else(before, after):
    assert mail.with_verdict(before, "spam", 0.5) == after % VERDICT


@given(st.text(max_size=30) | st.sampled_from(["a\nBcc: x", "=?utf-8?q?=0A?=", "a; confidence=1", "é" * 999]))
def test_no_label_breaks_out_of_the_header(label):
    output = mail.with_verdict(b"To: a\n\nhi", label, 0.5)
    line, rest = output.split(b"\n", 1)
    assert rest == b"To: a\n\nhi" and line.isascii() and len(line) < 998
    value = str(email.message_from_bytes(output, policy=email.policy.default)["X-Tallybayes"])
    assert value.isprintable() and value.split(";")[1:] == [" confidence=0.5000"]


def test_a_label_beyond_ascii_is_an_encoded_word():
    output = email.message_from_bytes(mail.with_verdict(b"", "Büro", 1), policy=email.policy.default)
    assert output["X-Tallybayes"] == "Büro; confidence=1.0000"
