"""Every row that is left out is counted in a note."""

import pytest


@pytest.mark.parametrize(
    ("text", "row_count", "expected_note"),
    [
        ("a,b\n" + "1,1\n,\n2,2\n" * 50, 100, "left out 50 rows with only empty cells"),
        ("a,b\n" + "1,\n,\n,2\n" * 50, 150, "counted 50 rows with only empty cells"),
        ("a,b\n" + "1,\n,2\n" * 50 + ",\n,\n", 100, "left out 2 rows with only empty cells"),
        ("a\n" + '1\n""\n2\n' * 50, 150, "counted 50 rows"),
        ("a\n" + "1\n\n2\n" * 50, 150, "counted 50 rows"),
        ("a,b\n1,2\n" * 200, 200, "left out 199 rows repeating the header"),
        ("a,b\n" + "1,2\n# pause\n3,4\n" * 3, 6, "left out 3 rows of # comments"),
        ("a,b,c\n" + "1,2,3\n4,5,6\n7,8\n" * 3, 9, "read 3 rows with fewer cells"),
        ("x,y\na,1\nb,2\nTotal,3\n", 2, "looks like totals"),
        ("x,y\na,1\nb,2\nTotal,3\n\nSource: us\n(2 rows)\n", 2, "skipped 2 lines below the table"),
    ],
    ids=lambda value: repr(value)[:24],
)
@pytest.mark.parametrize("is_streamed", [False, True])
def test_dropped_rows_are_counted(read_text, request, is_streamed, text, row_count, expected_note):
    if is_streamed:
        request.getfixturevalue("small_batches")
    contents = read_text(text)
    assert len(contents.rows) == row_count and expected_note in contents.notes


@pytest.mark.parametrize(
    "text",
    ["x,y\na,b\nc,d\naverage,e\n", "x,y\nTotal,1\nb,2\nTotal,3\n", "x,y,z\na,1,2\nb,1,3\nc d,,\n"],
)
def test_last_row_of_data_is_not_footer(read_text, text):
    contents = read_text(text, header=True)
    assert len(contents.rows) == 3 and not contents.notes
