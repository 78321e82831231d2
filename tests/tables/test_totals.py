"""A reward beside a count is a mean or a total, and is never taken for the wrong one in silence."""

import pytest

from lowrank_envs.tables import read_table

CLICKS = "a,x,3,100\na,y,10,250\nb,x,0,40\nb,y,9,90\n"
RATES = "a,x,0.03,100\na,y,0.04,250\nb,x,0,40\nb,y,0.1,90\n"


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("user,item,clicks,impressions\n" + CLICKS, None),
        ("user,item,clicks,count\n" + CLICKS, {"out_of": "count"}),
        ("user,item,score,impressions\n" + RATES, None),
        ("user,item,score,count\n" + RATES, None),
    ],
)
def test_rates_are_read(text, columns, tmp_path):
    (tmp_path / "log.csv").write_text(text)
    log = read_table(tmp_path / "log.csv", columns=columns)
    assert log.rewards.tolist() == [0.03, 0.04, 0, 0.1]
    assert log.weights.tolist() == [100, 250, 40, 90]


def test_what_could_be_either_is_refused_until_the_user_says(tmp_path):
    (tmp_path / "log.csv").write_text("user,item,clicks,count\n" + CLICKS)
    with pytest.raises(ValueError, match="the mean or the total"):
        read_table(tmp_path / "log.csv")
    assert read_table(tmp_path / "log.csv", columns={"count": "count"}).rewards.tolist() == [3, 10, 0, 9]
