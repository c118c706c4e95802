"""A crew that looks after meeting rooms. `jitney run` gives it the tasks in tasks.csv."""

from datetime import date
from typing import Literal

from jitney import App, Context, Fail, Plan

app = App("rooms")

Room = Literal["attic", "garden", "library"]
SEATS = {"attic": 4, "garden": 12, "library": 30}


# Tools reach the world. One that is not marked as a read is a write, which a crash never repeats.


@app.tool(effect="read")
def count_seats(room: Room) -> int:
    """How many people a room holds."""
    return SEATS[room]


@app.tool(needs_approval="people > 20")
def reserve(room: Room, day: date, people: int) -> str:
    """Reserve a room for a day."""
    return f"The {room} is yours on {day}, for {people} people."


# An agent does the steps that ask for its skills. After a crash it resumes: the calls that it made are replayed.


@app.agent(skills="booking")
async def receptionist(ctx: Context, room: Room, day: date, people: int) -> str:
    seats = await ctx.call(count_seats, room=room)
    if people > seats:
        raise Fail(f"The {room} has only {seats} seats.", code="too_small")
    return await ctx.call(reserve, room=room, day=day, people=people)


# A request goes to the playbook whose examples it is most like. The parameters are found in its text by their types.


@app.playbook(examples=["Book the attic tomorrow for 3 people", "Reserve the library", "We need a room for a meeting"])
def book_room(plan: Plan, room: Room, day: date, people: int):
    return plan.step("book", skills="booking", input={"room": room, "day": day, "people": people})


@app.playbook(examples=["How big is the attic?", "How many seats does the garden have?", "How many fit in there?"])
def room_size(plan: Plan, room: Room):
    seats = plan.step("count", tool=count_seats, input={"room": room})
    return plan.format("The {} has {} seats.", room, seats)
