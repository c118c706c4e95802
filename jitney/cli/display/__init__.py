"""What commands print. Text from tasks reaches the terminal only through `text.py`, which keeps it text."""
