"""What went wrong or right in a task, and what is kept of that."""
