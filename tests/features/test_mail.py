"""The kind Mail, on messages written here."""

import base64
import email
import email.policy
import pickle
import quopri
from email.message import EmailMessage

import numpy as np
import pytest
from support import assert_same_counts, topics

import tallybayes as tb
from tallybayes import limits
from tallybayes.features.mail import mime
from tallybayes.features.mail.texts import texts_of
from tallybayes.files.mail import as_sent

T = {"cheap pills": "spam", "cheap offer": "spam", "team meeting": "ham"}


def message(body, *headers):
    body = body if isinstance(body, bytes) else body.encode()
    lines = [header if isinstance(header, bytes) else header.encode() for header in headers]
    return b"\n".join([b"To: me@example.org", *lines, b"", body])


def multipart(*parts, boundary="cut"):
    body = b"".join(b"--%s\n%s\n" % (boundary.encode(), part) for part in parts)
    return message(
        body + f"--{boundary}--\n".encode(), f'Content-Type: multipart/mixed; boundary="{boundary}"'
    )


def encoded(text, charset, encoding, kind="plain"):
    encode = {"base64": base64.encodebytes, "quoted-printable": quopri.encodestring, "8bit": bytes}[encoding]
    headers = f"Content-Type: text/{kind}; charset={charset}", f"Content-Transfer-Encoding: {encoding}"
    return message(encode(text.encode(charset)), *headers)


def trained(tune=False):
    return tb.NaiveBayes(tb.Mail(), tune=tune).fit([message(text) for text in T], list(T.values()))


@pytest.fixture(params=["quick", "careful"])
def either_parser(request, monkeypatch):
    if request.param == "careful":
        monkeypatch.setattr(mime, "_QUICK_BYTES", -1)


PILLS = {
    "plain": message("cheap pills"),
    "base64": encoded("cheap pills", "utf-8", "base64"),
    "base64 with a footer": encoded("cheap pills\n", "utf-8", "base64") + b"--\nI\n",
    "quoted-printable": message("ch=65ap pi=\nlls", "Content-Transfer-Encoding: Quoted-Printable "),
    "utf-16": encoded("cheap pills", "utf-16", "base64"),
    "html": encoded("<style>team</style><p>ch<b>e</b><!--team-->&#97;p</p>pills", "utf-8", "8bit", "html"),
    "crlf": encoded("cheap pills", "utf-8", "base64").replace(b"\n", b"\r\n"),
    "comment": message("Y2hlYXAgcGlsbHM=", "Content-Transfer-Encoding: base64 (comment)"),
    "no empty line": b"To: me@example.org\ncheap pills",
    "nested": multipart(multipart(encoded("cheap pills", "ascii", "base64"), boundary="cut.inner")),
    "forwarded": message(message("cheap pills"), "Content-Type: message/rfc822"),
    "boundary that never comes": message("cheap pills", "Content-Type: multipart/mixed; boundary=x"),
    "stray line": message("Y2hlYXAgcGlsbHM=", "no header", "Content-Transfer-Encoding: base64"),
    "type without a semicolon": message("cheap pills", "Content-Type: text/plain charset=x"),
    "no headers": b"cheap pills",
}


@pytest.mark.parametrize("form", PILLS)
def test_no_encoding_hides_the_words(form, either_parser):
    assert texts_of(PILLS[form]).body.split() == ["cheap", "pills"]
    for tune in False, True:
        assert trained(tune).predict([PILLS[form]]).tolist() == ["spam"]


def test_bare_texts_get_the_textbook_answer():
    model = tb.NaiveBayes(tb.Mail(), tune=False).fit(list(T), list(T.values()))
    assert model.predict_proba(["cheap"])[0, 1] == pytest.approx(14 / 17)
    assert texts_of(b"Note: cheap\n\npills").body == "Note: cheap\n\npills"


@pytest.mark.parametrize("encoding", ["8bit", "base64", "quoted-printable"])
def test_each_part_is_read_in_its_own_charset(encoding, either_parser):
    texts = {
        "iso-8859-1": "café",
        "koi8-r": "привет",
        "utf-8": "naïve",
        "iso-2022-jp": "会議",
        "gb2312": "你好",
    }
    parts = [encoded(text, charset, encoding) for charset, text in texts.items()]
    assert texts_of(multipart(*parts)).body.split() == list(texts.values())


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("windows-874", "cp874", "สวัสดี"),
        ("ISO-8859-8-I", "iso8859-8", "שלום"),
        ("windows-31j", "cp932", "会議①"),
        ("iso-2022-kr", "iso2022_kr", "회의"),
    ],
)
def test_charsets_are_known_by_the_webs_labels_and_by_pythons(label, codec, text, either_parser):
    subject = f"Subject: =?{label}?b?{base64.b64encode(text.encode(codec)).decode()}?="
    texts = texts_of(message(text.encode(codec), subject, f"Content-Type: text/plain; charset={label}"))
    assert texts.body == texts.subject == text


@pytest.mark.parametrize("charset", ["us-ascii", "klingon", "zlib", "punycode", "utf-8\0", ""])
def test_a_useless_charset_leaves_the_text_readable(charset):
    for stored in "utf-8", "cp1252":
        raw = message("café €".encode(stored), f'Content-Type: text/plain; charset="{charset}"')
        assert texts_of(raw).body == "café €"


def test_headers_are_decoded(either_parser):
    raw = message(
        "", "Subject: =?koi8-r?b?0NLJ18XU?=\n =?utf-8?q?_caf=C3=A9?=", "From: =?utf-8?q?Zo=C3=AB?= <z@x>"
    )
    assert texts_of(raw)[:2] == ("привет café", "Zoë <z@x>")
    raw = message("", "Subject: привет".encode("koi8-r"), "Content-Type: text/plain; charset=koi8-r")
    assert texts_of(raw).subject == "привет"
    assert texts_of(message("", "Subject: né =?utf-8?q?n=C3=A9?=")).subject == "né né"


def test_attachments_count_by_type_and_name_only(either_parser):
    mail = EmailMessage()
    mail.set_content("hello")
    mail.add_attachment("secret", filename="notes.txt")
    mail.add_attachment(b"secret", "application", "zip", filename="reçu.zip")
    mail.add_attachment(email.message_from_string("Subject: secret\n\nsecret"))
    texts = texts_of(mail.as_bytes())
    assert texts.body == "hello" and "secret" not in "".join(texts)
    assert {"notes.txt", "application/zip", "reçu.zip", "message/rfc822"} <= set(texts.structure.split())


@pytest.mark.parametrize(
    "name",
    [b'name="=?UTF-8?B?0YHRh9GR0YIudHh0?="', 'name="счёт.txt"'.encode(), b"name*=koi8-r''%D3%DE%A3%D4.txt"],
    ids=["encoded word", "8-bit", "extended parameter"],
)
def test_a_foreign_file_name_in_a_content_type_is_read(name, either_parser):
    word = base64.encodebytes("привет".encode("koi8-r"))
    text = message(
        word, b"Content-Type: text/plain; charset=koi8-r; " + name, "Content-Transfer-Encoding: base64"
    )
    attachment = message("secret", b"Content-Type: application/pdf; " + name)
    for mail in text, multipart(text, attachment):
        texts = texts_of(mail)
        assert texts.body == "привет"
    assert "счёт.txt" in texts.structure.split()


def test_links_count_by_their_real_hosts():
    html = '<a href="http://bank.example@ev&#105;l.example/x">https://shown.example/y</a><img src=cid:1>'
    texts = texts_of(encoded(html, "utf-8", "8bit", "html"))
    assert texts.links == "evil.example shown.example"
    assert {"a", "img"} <= set(texts.structure.split())


def test_verdicts_dates_and_mailbox_flags_are_no_evidence(either_parser):
    plain = message("text\nFrom here\n", "Received: from a; Mon, 1 Jan 2024", "Subject: s")
    stored = message(
        "text\n>From here\n\n",
        *("x-tallybayes : ham;\n confidence=1", "Status: RO", "X-Spam-Flag: YES", "X-Gmail-Labels: Spam"),
        *("Received: from a; Tue, 2 Feb 1999", "Date: Tue, 2 Feb 1999", "Subject: s"),
    )
    assert texts_of(b"From ann Mon Jan  1 09:00:00 2024\n" + stored) == texts_of(plain)
    assert texts_of(plain).headers == "from a\nme@example.org"


SENT = message(
    "cheap pills\nFrom us\n",
    "From: win@offers.example",
    "Subject: Last offer",
    "Received: from a by b; Monday",
)


def report(original, *headers, kind="message/rfc822"):
    """As SpamAssassin's report_safe writes one."""
    about = f"Content-Type: {kind}; x-spam-type=original\nContent-Disposition: attachment\n\n"
    whole = multipart(
        b"\nContent analysis details: 9.1 points", about.encode() + original, boundary=f"{len(original)}-"
    )
    return "".join(f"{header}\n" for header in headers).encode() + whole


def tagged(tag):
    return SENT.replace(b"Subject: ", b"Subject: %s " % tag.encode())


TAGS = "***SPAM***", "*****SPAM*****", "[SPAM]", "{Spam?}", "*** SPAM ***", "[Possible Spam 7.1]", "SPAM:"
STORED = {
    "Microsoft": b"X-Forefront-Antispam-Report: SFV:SPM;\n CAT:SPM\nX-MS-Exchange-Organization-SCL: 5\n"
    + SENT,
    "a filter of tomorrow": SENT.replace(b"\n\n", "\nX-Urteil: Müll\n\n".encode()),
    "folded and reordered": SENT.partition(b"\n")[2].replace(b"\n\n", b"\nTO:\n\t me@example.org\n\n"),
    "Thunderbird": b"From \r\nX-Mozilla-Status: 0001\r\n" + SENT.replace(b"\n", b"\r\n"),
    "Apple Mail": b"%-10d\n%s<?xml?><plist><dict/></plist>" % (len(SENT), SENT),
    "report": report(SENT, "X-Spam-Flag: YES"),
    "report as text": report(SENT, "From: win@offers.example", kind="text/plain"),
    "report of a report": report(report(SENT, "X-Spam-Flag: YES"), "X-Spam-Flag: YES").replace(
        b"\n", b"\r\n"
    ),
    **{tag: tagged(tag) for tag in TAGS},
}


@pytest.mark.parametrize("form", STORED)
def test_what_filters_and_mail_programs_add_is_not_counted(form, either_parser):
    assert texts_of(STORED[form]) == texts_of(SENT)
    assert as_sent(STORED[form]) == as_sent(SENT)


@pytest.mark.parametrize("change", [(b"pills", b"watches"), (b"Last", b"First"), (b"from a", b"from c")])
def test_what_the_sender_or_the_route_wrote_tells_messages_apart(change):
    other = SENT.replace(*change)
    assert texts_of(other) != texts_of(SENT) and as_sent(other) != as_sent(SENT)


def test_a_tag_goes_from_replies_and_encoded_words_but_the_word_spam_stays():
    assert texts_of(tagged("Re: ***SPAM***")).subject == "Re: Last offer"
    assert texts_of(tagged("=?utf-8?q?=5BSPAM=5D_n=C3=A9?=")).subject == "né Last offer"
    assert texts_of(tagged("[spam-tools] No spam:")).subject == "[spam-tools] No spam: Last offer"


def test_a_report_that_someone_forwards_is_their_message():
    assert texts_of(report(SENT, "From: ann@example.org")).sender == "ann@example.org"


def test_spam_that_the_provider_missed_is_caught():
    texts, labels = topics(200, classes=2)
    judged = [
        message(text, f"X-Verdict: {label} {label}!") for text, label in zip(texts, labels, strict=True)
    ]
    misjudged = [message(text, f"X-Verdict: {labels[0]} {labels[0]}!") for text in texts]
    model = tb.NaiveBayes(tb.Mail()).fit(judged, labels)
    np.testing.assert_array_equal(model.predict_proba(misjudged), model.predict_proba(judged))


def test_a_spam_folder_that_is_given_again_counts_once_however_it_was_stored():
    texts, labels = topics(60, classes=2)
    model = tb.NaiveBayes(tb.Mail()).fit([SENT, *map(message, texts)], [labels[0], *labels])
    other = next(label for label in labels if label != labels[0])
    expected = tb.NaiveBayes(tb.Mail()).fit([SENT, *map(message, texts)], [other, *labels])
    for stored in STORED.values():
        model.correct([stored], [other])
        assert model.summary().class_rows == expected.summary().class_rows


def test_as_stored_counts_the_additions_forgets_them_and_merges():
    stored, labels = [STORED["Microsoft"], STORED["[SPAM]"], PILLS["comment"]], ["spam", "spam", "ham"]
    assert "SFV:SPM" in texts_of(stored[0], as_stored=True).headers
    assert texts_of(stored[1], as_stored=True).subject == "[SPAM] Last offer"
    assert texts_of(stored[2], as_stored=True).body == "Y2hlYXAgcGlsbHM="
    older = pickle.loads(pickle.dumps(tb.NaiveBayes(tb.Mail(as_stored=True), tune=False).fit(stored, labels)))
    assert "sfv" in {top.feature for top in older.top_features("spam", 99)}
    assert (trained() + older).summary().rows == 6
    assert_same_counts((older + trained()).forget(stored, labels), trained())


def test_mail_in_another_language_gets_the_notice():
    texts, labels = topics(600)
    model = tb.NaiveBayes(tb.Mail()).fit([message(text) for text in texts[:400]], labels[:400])
    model.predict([message(text) for text in texts[400:]])
    with pytest.warns(tb.Notice, match=r"body.*of its words were never seen|never seen.*body"):
        model.predict([message(f"привет как дела сегодня{n}") for n in range(200)])


def test_bytes_strings_and_message_objects_agree():
    raw = encoded("cheap café", "iso-8859-1", "8bit")
    parsed = [email.message_from_bytes(raw, policy=p) for p in (email.policy.compat32, email.policy.default)]
    model = trained().partial_fit([message("café")], ["ham"])
    answers = [model.predict_proba([form])[0] for form in (raw, raw.decode("latin-1"), *parsed)]
    np.testing.assert_allclose(answers, [answers[0]] * 4)
    assert model.predict_proba([None, b""])[:, 1].tolist() == [0.5, 0.5]


def test_bytes_are_mail_but_strings_stay_text():
    raw, labels = [message(text) for text in T], list(T.values())
    assert tb.NaiveBayes().fit(raw, labels).summary().columns[0].kind.startswith("mail")
    assert tb.NaiveBayes().fit([m.decode() for m in raw], labels).summary().columns[0].kind.startswith("text")


def test_explanations_name_the_part_and_add_up():
    rows = [
        message("<p>pills", "Subject: cheap", "Content-Type: text/html"),
        message("team", "Subject: pills"),
    ]
    model = tb.NaiveBayes(tb.Mail(), tune=False).fit(rows, ["spam", "ham"])
    (explanation,) = model.explain(rows[:1])
    named = {(term.column, term.feature): term.weight for term in explanation.contributions}
    assert named["subject", "cheap"] > 0 and named["body", "pills"] > 0
    ham, spam = model.predict_log_proba(rows[:1])[0]
    assert sum(named.values()) == pytest.approx(spam - ham)
    assert ("subject", "pills") in {(top.column, top.feature) for top in model.top_features("ham")}


def test_a_model_saves_pickles_and_forgets(tmp_path):
    model = trained(tune=True)
    model.save(tmp_path / "m")
    for copy in tb.load(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        copy.partial_fit([PILLS["html"]], ["ham"]).forget([PILLS["html"].replace(b"\n", b"\r\n")], ["ham"])
        assert_same_counts(copy, model)
        with pytest.raises(tb.InputError):
            copy.forget([PILLS["html"]], ["ham"])


@pytest.mark.parametrize(
    "stored",
    [
        lambda sent: sent.replace(b"\n", b"\r\n"),
        lambda sent: (
            b"From ann@example.org Mon Jan  1 09:00:00 2024\n" + sent.replace(b"\nFrom", b"\n>From") + b"\n\n"
        ),
        lambda sent: b"X-Tallybayes: ham; confidence=0.9\n" + sent,
        lambda sent: b"X-Keywords: one,\n two\n" + sent.replace(b"\n\n", b"\nStatus: RO\n\n", 1),
    ],
)
def test_a_remembered_message_is_forgotten_from_any_mailbox(stored):
    secret, other = (
        message("My PIN is Zanzibar\nFrom me\n", "Subject: hi"),
        message("Timbuktu", "Subject: hi"),
    )
    model = tb.NaiveBayes(tb.Mail(), remember=10).fit([stored(secret), other, message("pills")], list("aab"))
    reopened = pickle.loads(before := pickle.dumps(model))
    after = pickle.dumps(reopened.forget([secret], ["a"]))
    assert b"Zanzibar" in before and b"zanzibar" not in after.lower() and b"Timbuktu" in after


def test_options_are_checked():
    with pytest.raises(tb.InputError, match="Mail's ngrams"):
        tb.Mail(ngrams=0)


def test_what_lies_past_a_limit_is_left_unread(monkeypatch, either_parser):
    deep = message("cheap")
    for level in range(300):
        deep = multipart(deep, boundary=f"{level}-")
    assert texts_of(deep).structure.count("multipart") == limits.MAIL_NESTING
    assert "cheap" in texts_of(deep).body
    many = multipart(*(b"\nw%d" % at for at in range(3000)))
    assert texts_of(many).body.split() == [f"w{at}" for at in range(limits.MAIL_PARTS - 1)]
    monkeypatch.setattr(limits, "MAIL_CHARACTERS", 8)
    assert texts_of(multipart(b"\ncheap", b"\npills")).body.split() == ["cheap", "pil"]


def test_text_is_found_below_any_number_of_open_tags():
    assert texts_of(encoded("<b>" * 5000 + "cheap</html>pills", "ascii", "8bit", "html")).body.split() == [
        "cheap",
        "pills",
    ]
