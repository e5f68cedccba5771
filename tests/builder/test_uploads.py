import pytest

from millpond.builder import read_series


def written(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    return tmp_path / "a.csv"


def test_rows_are_ordered_by_time_and_only_values_are_kept(tmp_path):
    path = written(tmp_path, "Levels\n\nDate;a;b\n2024-01-03;3,5;30\n2024-01-01;1,5;10\n2024-01-02;2,5;20\n")
    assert read_series(path).to_dict(as_series=False) == {"a": [1.5, 2.5, 3.5], "b": [10, 20, 30]}


def test_a_gap_matters_only_in_a_column_that_is_used(tmp_path):
    path = written(tmp_path, "a,b\n1.5,5\n2.5,\n0.5,7\n")
    assert read_series(path, ["a"]).shape == (3, 1)
    with pytest.raises(ValueError, match=r"'b' lacks values \(line 3\)"):
        read_series(path)


@pytest.mark.parametrize(
    ("text", "message"),
    [("date,a\n2024-01-01,1\n2024-01-01,2\n2024-01-02,3\n", "repeated.*lines 2, 3"), ("a,b\nx,y\nz,w\n", "a.csv: ")],
)
def test_what_is_not_one_series_is_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read_series(written(tmp_path, text))
