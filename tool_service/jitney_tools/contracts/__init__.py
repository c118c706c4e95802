"""What a tool is: its contract, the options that declare it, and the interface that runs it."""
