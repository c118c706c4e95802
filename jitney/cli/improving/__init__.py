"""What the commands that judge tasks and changes need."""
