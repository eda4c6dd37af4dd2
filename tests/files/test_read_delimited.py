import bz2
import csv
import gzip
import io
import lzma

import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from reading_tools import chunks_of, pipe, places, read, write

from tallybayes import limits
from tallybayes.errors import InputError, Notice
from tallybayes.files import reader as readers

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True, params=[readers.BLOCK_BYTES, 16], ids=["one block", "tiny blocks"])
def block_size(request, monkeypatch):
    monkeypatch.setattr(readers, "BLOCK_BYTES", request.param)


CLEAN = 'text,size,label\n"one, two",1.5,a\ncafé,2,b\n"say ""hi""",,NA\n'
VALUES = {"text": ["one, two", "café", 'say "hi"'], "size": [1.5, 2, None], "label": ["a", "b", "NA"]}
BARE = 'text;size;label\none, two;1.5;a\ncafé;2;b\nsay "hi";;NA\n'
R_TABLE = '"text","size","label"\n"1","one, two",1.5,"a"\n"2","café",2,"b"\n"7","say \\"hi\\"",NA,"NA"\n'
SPACED = 'size, text, label\n1.5, "one, two", a\n2, café, b\n, "say ""hi""", NA\n'
FORMS = {
    "clean": CLEAN,
    "semicolons": BARE,
    "tabs": BARE.replace(";", "\t"),
    "bars": BARE.replace(";", "|"),
    "sep line": "sep=;\n" + BARE,
    "unusual sep line": "sep=~\n" + BARE.replace(";", "~"),
    "space after separator": SPACED,
    "spaces and quoted names": '"size", "text", "label"\n1.5, "one, two", a\n2, café, b\n, say "hi", NA\n',
    "decimal comma": BARE.replace("1.5", "1,5"),
    "quoted decimal comma": CLEAN.replace("1.5", '"1,5"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 1).replace("a\n", "a\r"),
    "no last line end": CLEAN.rstrip(),
    "title": "Tickets; March, 2024\n\n" + CLEAN,
    "title like the target": "Label\n" + CLEAN,
    "title with an open quote": '"Tickets\n' + CLEAN,
    "padded details": "Export,,\nTarget,label,\n,,\n" + CLEAN,
    "blank rows": "\n" + CLEAN.replace("a\n", "a\n\n  \n,,\n") + ",,\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("label,", "label"),
    "trailing separator in the header": CLEAN.replace("label", "label,,"),
    "trailing separator in one row": CLEAN.replace("b\n", "b,\n"),
    "unnamed column with a note": CLEAN.replace("\n", ",\n").replace("b,", "b,check this"),
    "spaces around names": CLEAN.replace("text,size,label", " text ,size , LABEL"),
    "spaces around labels": CLEAN.replace(",a\n", ", a \n"),
    "two files joined": CLEAN.replace("b\n", "b\ntext,size,label\n"),
    "joined with byte-order marks": "\ufeff" + CLEAN.replace("b\n", "b\n\ufefftext,size,label\n"),
    "joined with a mark and quotes": CLEAN.replace("b\n", 'b\n\ufeff"text","size","label"\n'),
    "joined with other capitals": CLEAN.replace("b\n", "b\nText,Size,LABEL\n"),
    "joined with spaces": SPACED.replace("a\n", "a\nsize, text, label\n"),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "bz2": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "lz4": pa.compress(CLEAN.encode(), "lz4", asbytes=True),
    "two zstd frames": b"".join(
        pa.compress(t.encode(), "zstd", asbytes=True) for t in (CLEAN[:9], CLEAN[9:])
    ),
    "backslash before quotes": CLEAN.replace('""hi""', r"\"hi\""),
    "row names": R_TABLE,
    "row names and semicolons": R_TABLE.replace('",', '";').replace(',"', ';"').replace("1.5", "1,5"),
    "row names and spaces": R_TABLE.replace('",', '" ').replace(',"', ' "'),
    "row names and trailing separators": R_TABLE.replace("\n", ",\n"),
    "counted row names": 'text,size,label\n1,"one, two",1.5,a\n2,café,2,b\n3,"say ""hi""",,NA\n',
    "unquoted row names": 'text\tsize\tlabel\nx\tone, two\t1.5\ta\ny\tcafé\t2\tb\nz\tsay "hi"\t\tNA\n',
    "spaces": 'text size label\n"one, two" 1.5 a\ncafé 2 b\n"say ""hi"""  NA\n',
    "aligned": ' text       size  label\n "one, two"  1.5  a \n café \t  2  b\n\n "say ""hi"""  ""  NA\n',
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_clean_file(form):
    assert read(write("data", FORMS[form])) == VALUES


@pytest.mark.parametrize("once", [False, True])
@pytest.mark.parametrize("form", ["clean", "title", "gzip", "xz", "zstd", "aligned", "byte-order mark"])
def test_standard_input_reads_like_a_file(form, once, monkeypatch):
    columns = {"text": "string", "size": "number"}
    assert read(pipe(monkeypatch, FORMS[form]), target="label", columns=columns, once=once) == VALUES


def test_standard_input_can_be_read_again(monkeypatch):
    with chunks_of([pipe(monkeypatch, CLEAN)], target="label", others=True) as files:
        assert [sum(chunk.batch.rows for chunk in files) for _ in range(3)] == [3, 3, 3]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None, max_examples=60)
@given(
    st.lists(st.text('a ,;"\n\r\té\0', max_size=8), min_size=1, max_size=8),
    st.sampled_from(",;|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["", " \r\n"]),
)
def test_whatever_the_csv_module_writes_is_read_back(texts, separator, quoting, oddity):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, quoting=quoting)
    writer.writerow(["text", "label"])
    file.write(oddity)  # A line of spaces sends its block to the other parser.
    writer.writerows([text, "x"] for text in texts)
    assert read(write("a.csv", file.getvalue()))["text"] == [text or None for text in texts]


@pytest.mark.parametrize(
    "texts",
    [
        ['"opens', "plain", 'closes"', "last"],
        ['"never closes', "plain", "last"],
        ['"Stop" she said', 'a 5" disk', '"', "last"],
        ['"opens', *["plain"] * 1200, 'closes"'],
    ],
)
@pytest.mark.parametrize("layout", ["{0}\t{1}\n", "{1}\t{0}\n"])
def test_stray_quotes_in_tab_separated_text_swallow_no_rows(texts, layout):
    content = layout.format("text", "label") + "".join(layout.format(text, "x") for text in texts)
    assert read(write("a.tsv", content))["text"] == texts


def test_tab_separated_text_may_also_be_quoted_properly():
    content = 'text\tlabel\n"two\nlines"\ta\n"a\ttab"\tb\n"""hi"""\tc\n'
    assert read(write("a.tsv", content))["text"] == ["two\nlines", "a\ttab", '"hi"']


def test_places_are_the_rows_that_a_spreadsheet_shows():
    path = write("a.csv", 'Title\n\ntext,label\n"two\nlines",a\n\nlast,b\n')
    assert places(path, target="label") == ["a.csv, row 4", "a.csv, row 6"]


def test_one_column_keeps_commas_and_inner_blank_lines():
    path = write("a.csv", 'text\nhello, world\n\n"two\nlines"\n""\n\n\n')
    assert read(path, columns={"text": "string"}) == {"text": ["hello, world", None, "two\nlines", None]}


def test_columns_are_numbered_without_a_header():
    path = write("a.txt", "a;1,5\nb;2,5\n")
    assert read(path, target="1", header=False) == {"1": ["a", "b"], "2": [1.5, 2.5]}


def test_a_full_column_without_a_name_is_left_out_with_a_notice():
    with pytest.warns(Notice, match="column 1 has no name"):
        assert read(write("a.csv", ",text,label\n0,x,a\n1,y,b\n")).keys() == {"text", "label"}


def test_a_row_of_numbers_is_data_even_if_the_header_has_the_same():
    assert read(write("a.csv", "0,1\n1,0\n0,1\n1,1\n"), target="1") == {"0": [1, 0, 1], "1": ["0", "1", "1"]}


def test_repeated_names_are_numbered():
    path = write("a.csv", "Summary,Type,Labels,Labels,Labels.1,Comment,Comment\ns,bug,a,b,c,d,e\n")
    with pytest.warns(Notice, match="read as 'Labels.2', 'Comment.1'"):
        found = read(path, target="Type")
    assert [found[name] for name in ("Labels", "Labels.2", "Labels.1", "Comment.1")] == [[c] for c in "abce"]
    assert read(path, columns={"Comment.1": "string"}) == {"Comment.1": ["e"]}
    assert list(read(path, target="Type", ignore=["labels", "Comment"])) == ["Summary", "Labels.1", "Type"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_must_be_named(encoding):
    path = write("a.csv", CLEAN.encode(encoding))
    assert read(path, encoding=encoding) == VALUES
    with pytest.raises(InputError, match=r"a.csv, (row 3|line 1) is not UTF-8.*--encoding"):
        read(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "a.csv is empty"),
        ("\n \n", "a.csv is empty"),
        ("Title\n\ntext;kind\nx;a\ny;b\n", "no column 'label'. Its columns are: 'text', 'kind'"),
        ("text,kind\nx,label\ny,b\nz,label\n", "no column 'label'. Its columns are: 'text', 'kind'"),
        ("text,label\nx,a\none, two,b\nz,c\n", "row 3 has 3 cells, but the file has 2 columns. Put quotes"),
        ("text,label\none, two,b\nthree, four,c\n", "row 2 has 3 cells"),
        ("text,label\nx,a\n\nalone\n", "row 4 has 1 cell,"),
        ("text,label,note\nx,a,\ny,a,\none, two,b,\n", "row 4 has 4 cells"),
        ("text,label,\nx,a,\ny,a,\none, two,b,\n", "row 4 has 4 cells"),
        ('label,text\na,x\nb,"open\nc,y\n', "row 3: a quote opens a cell and never closes"),
        ('label,text\nb,"open\nc,"y, z"\n', "row 2: a quote opens a cell and never closes"),
        ("text,label\nx,a\nlabel,text\nb,y\n", "row 3 repeats the header, with the columns in another order"),
        ("x,label,label\n1,a,a\n", "several columns that could be 'label'"),
        ("Label,LABEL\na,b\n", "several columns that could be 'label'"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "Cannot read a.csv"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(content, message):
    with pytest.raises(InputError, match=message):
        read(write("a.csv", content))


def test_a_missing_file_and_an_unknown_encoding_are_named():
    with pytest.raises(InputError, match=r"Cannot read gone\.csv"):
        read("gone.csv")
    with pytest.raises(InputError, match="Unknown encoding 'klingon'"):
        read(write("a.csv", CLEAN), encoding="klingon")


def test_a_cell_may_be_far_larger_than_a_block(monkeypatch):
    monkeypatch.setattr(readers, "BLOCK_BYTES", max(readers.BLOCK_BYTES, 4096))
    word, document = "x" * 10_000_000, "a line\n" * 1_000_000
    assert read(write("a.csv", f'text,label\n{word},a\n"{document}",b\n'))["text"] == [word, document]


def test_limits_are_enforced(monkeypatch):
    monkeypatch.setattr(limits, "CELL_BYTES", 1000)
    monkeypatch.setattr(limits, "COLUMNS", 5)
    with pytest.raises(InputError, match=r"row 3.* longer than the limit"):
        read(write("a.csv", "text,label\nx,a\n" + "x" * 2000 + ",a\n"))
    with pytest.raises(InputError, match="more than 5 columns"):
        read(write("a.csv", "label,a,b,c,d,e,f\n1,2,3,4,5,6,7\n"))


@pytest.mark.parametrize("before", range(8, 12))
def test_oddities_are_handled_after_a_regular_start(before):
    start = "label,text\n" + 'a,"plain"\n' * before
    for cell, text in [
        ('"two\nb,lines"', "two\nb,lines"),
        ('"Stop" she said', "Stop she said"),
        ("x\n ", "x"),
    ]:
        for end in "", "\n", "\nb,last\n" * 9:
            assert read(write("a.csv", f"{start}a,{cell}{end}"))["text"][before] == text
    for end in "", "\n", "\nb,last\n" * 9:
        with pytest.raises(InputError, match=f"row {before + 2}: a quote opens a cell and never closes"):
            read(write("a.csv", f'{start}a,"open{end}'))


def test_row_names_are_told_from_decimal_commas():
    x = {"x": "number"}
    assert read(write("a.csv", '"x"\n"2",6\n'), columns=x) == {"x": [6]}
    assert read(write("a.csv", "x\n2,6\n"), columns=x) == {"x": [2.6]}
    counted = "x,label\n1,0,a\n2,2,a\n3,4,b\n4,6,b\n"
    assert read(write("a.csv", counted)) == {"x": [0, 2, 4, 6], "label": list("aabb")}
    with pytest.raises(InputError, match="row 2 has 3 cells"):
        read(write("a.csv", counted.replace("3,4", "9,4")))


def test_spaces_separate_columns_but_not_words():
    assert read(write("a.data", "1.5  2 a\n 3   4 b\n"), target="3", header=False)["1"] == [1.5, 3]
    with pytest.raises(InputError, match="Its columns are: 'x', 'kind'"):
        read(write("a.txt", "x kind\n1 a\n2 b\n"))
    with pytest.warns(Notice, match="each line is a row"):
        found = read(write("a.txt", "some text\nmore words\n"), columns={"text": "string"})
    assert found == {"text": ["some text", "more words"]}
    assert read("a.txt", columns={"1": "string"}, header=False) == {"1": ["some text", "more words"]}
    assert read(write("a.csv", "sepal length\n1\n"), columns={"sepal length": None}) == {"sepal length": [1]}


@pytest.mark.parametrize("before", [0, 200])
@pytest.mark.parametrize("text", ['say "cheap", now', 'say "cheap"', '"', 'a "b"\nc', 'c:\\ "d"', '5"'])
def test_quotes_escaped_with_backslashes_are_read(text, before):
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    rows = "label,text\n" + "ham,plain\n" * before + f'spam,"{escaped}"\n'
    assert read(write("a.csv", rows))["text"][before:] == [text]
    assert read(write("a.csv", rows + 'ham,"x, y"\n'))["text"][before:] == [text, "x, y"]


def test_a_backslash_is_plain_where_the_standard_reading_fits():
    path = write("a.csv", 'text,label\n"c:\\",a\n"{""k"": ""\\""""}",b\n')
    assert read(path)["text"] == ["c:\\", '{"k": "\\""}']


def test_blank_lines_in_a_wide_table_keep_rows_numbered():
    header, row = ",".join(f"c{j}" for j in range(99)) + ",label\n", "1," * 99 + "a\n"
    path = write("a.csv", header + row + "\n" * 300 + row)
    assert places(path, target="label") == ["a.csv, row 2", "a.csv, row 303"]
