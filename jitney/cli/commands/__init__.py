"""One module for each group of commands. Each has a `commands`, which `jitney.cli` adds to the program."""
