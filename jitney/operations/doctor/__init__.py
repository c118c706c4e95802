"""`jitney doctor`: whether a crew and its surroundings are fit for work, and how to mend what is not."""
