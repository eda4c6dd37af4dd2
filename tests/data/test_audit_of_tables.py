import tallybayes as tb


def test_audit_numbers_a_tables_rows_with_the_unlabelled_ones(tmp_path):
    rows = ["anything,", *["cheap pills,spam", "team meeting,ham"] * 5, "cheap pills now,ham"]
    (path := tmp_path / "a.csv").write_text("text,label\n" + "\n".join(rows))
    assert tb.audit(tb.train(path, tune=False), path)[0].row == 11
