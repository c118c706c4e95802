"""What a task is: its events, their fold into its state, its waits and status, and the repository that stores it."""
