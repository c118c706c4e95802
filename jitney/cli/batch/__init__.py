"""The stages that commands share around a batch of tasks: reading, following, asking about reviews, and reporting."""
