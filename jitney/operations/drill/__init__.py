"""`jitney drill`: the user's app, on scratch state, with its writes withheld and one tool made to misbehave."""
