"""Run these with `pytest`. The fixture `jitney_crew` comes with Jitney, and runs the real services on fresh state."""

import pytest
from app import app, count_seats

from jitney import TaskFailed

BOOKING = {"room": "garden", "day": "2030-05-17", "people": 8}


def test_a_question_reaches_its_playbook(jitney_crew):
    assert jitney_crew(app).run("How many seats does the library have?") == "The library has 30 seats."


def test_a_room_that_is_too_small_is_not_booked(jitney_crew):
    crew = jitney_crew(app, replace={count_seats: lambda room: 2})
    with pytest.raises(TaskFailed, match="only 2 seats"):
        crew.run(playbook="book_room", parameters=BOOKING)


def test_a_crash_does_not_book_twice(jitney_crew):
    crew = jitney_crew(app, crash_at="book")
    assert "is yours" in crew.run(playbook="book_room", parameters=BOOKING)
    assert [name for name, _ in crew.calls] == ["count_seats", "reserve"]
