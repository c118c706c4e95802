"""Generated values and plans, rich in what looks like a reference."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from jitney_core.plans.templates import MARKERS

QUICK = settings(max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)

words = st.sampled_from([*sorted(MARKERS), "a", "b", "a.b", "0", "", "{}", "no", "1:30", "<<"]) | st.text(max_size=4)
scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats(allow_nan=False, allow_infinity=False)
json_values = st.recursive(
    scalars | words, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=2), max_leaves=6
)

_OPTIONS = ["skills", "playbook", "input", "after", "when", "each", "concurrency", "optional", "timeout", "retries"]
step_like = st.builds(
    lambda name, options: {"id": name, "tool": "t", **options},
    words,
    st.dictionaries(st.sampled_from(_OPTIONS), json_values, max_size=1),
)


@st.composite
def plans(draw):
    """Plans without a fault, in the JSON form, whose steps come in any order."""
    names = draw(st.lists(st.text("ab.-é $", min_size=1).filter(str.strip), min_size=1, max_size=5, unique=True))
    steps = []
    for position, name in enumerate(names):
        earlier = st.lists(st.sampled_from(names[:position]), max_size=2) if position else st.just([])
        options = {
            "each": st.just([1, 2]),
            "optional": st.booleans(),
            "retries": st.integers(0, 5),
            "timeout": st.floats(0.001, 1e6),
        }
        steps.append(
            {
                "id": name,
                **draw(st.sampled_from([{"tool": "t"}, {"skills": {"x": {"min": 0.5}}}, {"playbook": "p"}])),
                "after": draw(earlier),
                "input": {
                    "used": [{"$step": [used]} for used in draw(earlier)],
                    "data": {"$literal": draw(json_values)},
                },
                **draw(st.fixed_dictionaries({}, optional=options)),
            }
        )
    return {"steps": draw(st.permutations(steps))}
