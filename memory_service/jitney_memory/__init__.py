"""The memory service: working memory, long-term memory and large values."""
