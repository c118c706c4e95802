from datetime import date, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from tests.supervisor.routing.playbooks import TODAY, read, taking
from tests.supervisor.routing.spelling import in_chinese, in_english

DAY = taking(day=date)
PERIOD = taking(start=date, end=date)


@pytest.mark.parametrize(
    ("text", "day"),
    [
        ("on 2024-03-04, please", "2024-03-04"),
        ("at 2024-03-04T10:00", "2024-03-04"),
        ("on 25/03/2024", "2024-03-25"),
        ("on 03/25/2024", "2024-03-25"),
        ("Monday, March 4th, 2024", "2024-03-04"),
        ("the 4th of March", "2024-03-04"),
        ("4 Sept. last year", "2023-09-04"),
        ("A-1042 came yesterday", "2024-05-14"),
        ("the day after tomorrow", "2024-05-17"),
        ("3 days ago", "2024-05-12"),
        ("in two weeks", "2024-05-29"),
        ("last Friday", "2024-05-10"),
        ("next Wednesday", "2024-05-22"),
        ("２０２４年３月４日的订单", "2024-03-04"),
        ("订单是前天下的", "2024-05-13"),
        ("下周五", "2024-05-24"),
        ("two nights from tomorrow", "2024-05-16"),
        ("for 3 days from 4 June", "2024-06-04"),
        ("从明天起", "2024-05-16"),
    ],
)
def test_a_day_is_read_relative_to_the_tasks_own_time(text, day):
    assert read(DAY, text) == {"day": day}


@pytest.mark.parametrize(
    "text",
    ["03/04/2024", "on Friday", "30 February", "2024-13-01", "December 20", "last month", "today or tomorrow"],
)
def test_a_day_that_is_not_certain_is_refused(text):
    assert read(DAY, text) == "ambiguous_parameter"


@pytest.mark.parametrize("text", ["after tomorrow", "starting June 2024", "2 weeks from tomorrow", "a day from 4 June"])
def test_a_day_that_only_marks_where_counting_starts_is_refused(text):
    assert read(DAY, text) == "ambiguous_parameter"


def test_a_start_that_is_counted_from_another_day_is_not_that_day():
    assert read(taking(start=date), "start two weeks from tomorrow") == "ambiguous_parameter"


@pytest.mark.parametrize("text", ["may I march on", "INV-2024-03-04", "a refund of $2024", "for 2024.50", "room 12"])
def test_other_words_and_numbers_are_not_dates(text):
    assert read(PERIOD, text) == "missing_parameter"


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("sales for the last 30 days", "2024-04-16", "2024-05-15"),
        ("最近30天的销量", "2024-04-16", "2024-05-15"),
        ("the past week", "2024-05-09", "2024-05-15"),
        ("next 7 days", "2024-05-15", "2024-05-21"),
        ("last week", "2024-05-06", "2024-05-12"),
        ("上个月", "2024-04-01", "2024-04-30"),
        ("this quarter", "2024-04-01", "2024-06-30"),
        ("去年", "2023-01-01", "2023-12-31"),
        ("分析2024年Q1的销售", "2024-01-01", "2024-03-31"),
        ("去年第四季度", "2023-10-01", "2023-12-31"),
        ("2023年下半年", "2023-07-01", "2023-12-31"),
        ("Q3 2023", "2023-07-01", "2023-09-30"),
        ("the first quarter of last year", "2023-01-01", "2023-03-31"),
        ("orders from February", "2024-02-01", "2024-02-29"),
        ("revenue in 2022", "2022-01-01", "2022-12-31"),
        ("from March 1 to April 15, 2023", "2023-03-01", "2023-04-15"),
        ("between 2024-01-05 and 2024-02-10", "2024-01-05", "2024-02-10"),
        ("2023年1月到3月", "2023-01-01", "2023-03-31"),
        ("since March", "2024-03-01", "2024-05-15"),
        ("after 1 May and before 10 May", "2024-05-02", "2024-05-09"),
        ("yesterday", "2024-05-14", "2024-05-14"),
    ],
)
def test_a_period_fills_both_ends(text, start, end):
    assert read(PERIOD, text) == {"start": start, "end": end}


@pytest.mark.parametrize(
    "text",
    [
        *("Q1 against Q2", "2023 and 2024", "from 2024-05-01 to 2024-04-01", "last 0 days", "sales of 2000 units"),
        *("1-5 March", "March 1-5", "March 1st to the 5th", "January to March 2024"),
        *("Q1'23", "Q1 FY23", "4 March 23", "23年3月", "二〇二三年三月"),
        *("the first week of May 2024", "early March 2024", "2 weeks before 2024-05-01"),
        *("最近十几天", "since March twenty-first", "the fifth of March", "上上个月", "三月五日", "3月5", "3月底"),
    ],
)
def test_a_period_is_never_half_read(text):
    assert read(PERIOD, text) in ("ambiguous_parameter", "missing_parameter")


def test_an_open_end_stays_open():
    assert read(taking(date_from=(date | None, None), date_to=date), "until 1 May") == {
        "date_from": None,
        "date_to": "2024-05-01",
    }
    assert read(PERIOD, "until 1 May") == "missing_parameter"


def test_one_parameter_can_hold_a_whole_period():
    class Span(BaseModel):
        until: date
        since: date

    assert read(taking(span=Span), "in April") == {"span": {"since": "2024-04-01", "until": "2024-04-30"}}
    assert read(taking(span=tuple[date, date]), "in April") == {"span": ["2024-04-01", "2024-04-30"]}


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(
    st.dates(date(1900, 1, 1), date(2099, 12, 31)),
    st.sampled_from(["{0}", "{0:%Y/%m/%d}", "{0:%d %B %Y}", "{0:%b} {0.day}, {0:%Y}", "{0:%Y}年{0.month}月{0.day}日"]),
)
def test_a_written_date_reads_back(day, form):
    assert read(DAY, f"Order A-1042, $20, of {form.format(day)}.") == {"day": day.isoformat()}


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.integers(1, 3_000), st.integers(0, 4))
def test_a_count_of_days_is_read_whole_however_it_is_written(days, form):
    english = in_english(days)
    forms = [f"{count} days ago" for count in (english, english.replace("-", " "), days, f"{days:,}")]
    text = [*forms, f"{in_chinese(days)}天前"][form]
    assert read(DAY, f"Order 1042 came {text}") == {"day": (TODAY - timedelta(days)).isoformat()}


@pytest.mark.parametrize(
    "text",
    [
        *("two or three days ago", "a few days ago", "half a year ago", "1.5 weeks ago", "two point five weeks ago"),
        *("a year and two days ago", "1 year 2 months ago", "in a week and a half", "in two weeks and three days"),
        *("in two or three days", "in 2-3 days", "next next Friday"),
        *("tomorrow week", "a week tomorrow", "the night before tomorrow", "the last Friday of the month"),
        *("Monday, March 5th, 2024", "not tomorrow", "下下周五", "两三天前", "半年前", "一年零三天前", "三到五天后"),
    ],
)
def test_a_day_is_never_half_read_even_where_it_has_a_default(text):
    assert read(taking(day=(date | None, None)), text) == "ambiguous_parameter"


@pytest.mark.parametrize("text", ["a table for two tomorrow", "2 nights, tomorrow", "马上明天", "order 12 in a day"])
def test_other_numbers_beside_a_day_leave_it_whole(text):
    assert read(DAY, text) == {"day": "2024-05-16"}
