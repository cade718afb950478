"""The header is found below any preamble, and no row of data is taken for it unnoticed."""

import pytest

BODY = "".join(f"s{k % 6},{k % 9}.5,{k % 7}\n" for k in range(40))


@pytest.mark.parametrize(
    "preamble",
    [
        "Crop report\n",
        "Crop report,,\n,,\n",
        "Prepared by,planning,draft\n",
        "Project,Alpha,Draft\n\n",
        "Owner,planning,draft\n",
        '# 5" gauge, "unclosed\n',
        "Author:,Smith,\nYear:,2021,\n",
        "Latitude,52.3,13\n\n",
        "# site,area,yield\n#\n# more\n",
        "".join(f"key {k},value\n" for k in range(30)),
        "".join(f"remark {k}\n" for k in range(3000)),
        '"Draft" of 5" pots\n',
    ],
    ids=lambda preamble: repr(preamble[:24]),
)
def test_preamble_is_skipped_with_note(read_text, preamble):
    contents = read_text(preamble + "site,area,yield\n" + BODY)
    assert contents.columns == read_text("site,area,yield\n" + BODY).columns
    assert "above the table" in contents.notes and "--header" in contents.notes


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        "1.25,0,?\n2.25,1,3\n3.25,2,4\n",
        "5.1,3.5,setosa\n4.9,3.0,setosa\n7.0,3.2,versicolor\n",
        "Ann,31,1.62\nBob,45,1.80\nCy,27,1.75\n",
        "p,x,s\ne,x,y\ne,b,s\np,x,y\np,b,s\n",
        "2021-01-01,5\n2021-01-02,7\n2021-01-03,6\n",
        "1,20,300\n2,27,4\n3,21,9\n",
        "n0,a\nn1,b\nn2,a\nn3,b\nn4,a\n",
        "?,a\n1,b\n2,a\n3,b\n",
        "3.5\n2.5\n4.5\n",
        "3.5,2.5,4.5\n",
        "1.5,oops,3.5,4.5\n" + "1.25,2.5,3.25,4.75\n" * 30,
        ",,7.5\n" + "1.25,2.5,3.25\n" * 5,
    ],
)
def test_file_without_header_keeps_first_row(read_text, text):
    contents = read_text(text)
    assert len(contents.rows) == text.count("\n") and "found no header" in contents.notes


@pytest.mark.parametrize(
    "text",
    [
        "country,2019,2020\nFrance,15,25\nItaly,35,12\n",
        "country,2019\nFrance,15\nItaly,35\n",
        "0,1,2\n0.5,0.25,0.75\n0.1,0.3,0.2\n",
        "0\n0.5\n0.1\n",
        ",0,1\n0,5,3\n1,4,4\n",
        "id,400,410,420\n1,0.5,0.3,0.4\n2,0.7,0.1,0.2\n",
        "#,name\n1,a\n2,b\n",
        "#id,name\na,b\nc,d\n",
        "name,score\nAnn,absent\nBob,3\nCy,4\n",
        "a,b\nx,y\nz,w\n",
        "source,title\nweb,x\nprint,y\n",
        "a,b,c,d\n1,,,\n,2,,\n,,3,\n,,,4\n",
        "a,b,c,d\n1,2\n3,4\n5,6,7,8\n",
    ],
)
def test_first_line_is_header(read_text, text):
    contents = read_text(text)
    names = [name or "(column 1)" for name in text.partition("\n")[0].split(",")]
    assert list(contents.columns) == names and len(contents.rows) == text.count("\n") - 1


@pytest.mark.parametrize("separator", ["\t", " ", ",", ";"])
def test_r_row_names(read_text, separator):
    text = '"dose","arm"\n' + "".join(f'"{k + 1}",{k}.5,"{"ab"[k % 2]}"\n' for k in range(9))
    contents = read_text(text.replace(",", separator), "data.txt")
    assert list(contents.columns) == ["(column 1)", "dose", "arm"]
    assert contents.rows[0] == (1, 0.5, "a") and len(contents.rows) == 9


def test_unquoted_row_names_separated_by_spaces(read_text):
    assert read_text("a b\nr0 1 2\nr1 3 4\n", "data.txt").rows == [("r0", 1, 2), ("r1", 3, 4)]


def test_header_of_labels(read_text):
    body = "s1,oats\ns2,rye\ns1,rye\ns2,oats\n"
    assert list(read_text("Region,North\n\nsite,crop\n" + body).columns) == ["site", "crop"]
    contents = read_text("spam,text\nspam,buy\nham,hello\nspam,win\n")
    assert len(contents.rows) == 3 and "--header none" in contents.notes


@pytest.mark.parametrize(
    "text", ["Ann,Oslo\nBob,Rome\nCy,Bern\n", "Ann\nBob\n", "Ann,NA\nBob,1\nCy,2\n"]
)
def test_first_row_that_may_be_data_is_named(read_text, text):
    assert "read 'Ann" in read_text(text).notes
    assert len(read_text(text, header=False).rows) == text.count("\n")


@pytest.mark.parametrize("line_count", [1, 5, 900])
@pytest.mark.parametrize("separator", [" ", "    ", ";"])
def test_prose_precedes_table_with_any_separator(read_text, separator, line_count):
    prose = ["/* Quarterly figures, as published in 1990", "Source: us", "*/"] * line_count
    rows = ["income costs", *(f"{k}.5 {k % 7}" for k in range(40))]
    lines = [*prose[:line_count], *(row.replace(" ", separator) for row in rows)]
    contents = read_text("\n".join(lines), "data.dat")
    assert contents.columns["income"] == [k + 0.5 for k in range(40)]
    assert f"skipped {line_count} line" in contents.notes


def test_header_cannot_swallow_rows(read_text):
    with pytest.raises(ValueError, match=r"line 1 of .*--quote none"):
        read_text('site,area,"yield\n' + BODY + 's1,2,3"\n' + BODY)
    assert len(read_text('"site\nname","area\n(ha)","yield\n(t)"\n' + BODY).rows) == 40


def test_units_below_header_are_skipped_with_note(read_text):
    contents = read_text("site,area,yield\n,ha,t/ha\n" + BODY)
    assert len(contents.rows) == 40 and "skipped 1 line below the header" in contents.notes


def test_duplicate_and_empty_names_become_distinct(read_text):
    assert list(read_text("a,a,,a (2),a\n1,2,3,4,5\n").columns) == [
        *("a", "a (2)", "(column 3)", "a (2) (2)", "a (3)")
    ]
