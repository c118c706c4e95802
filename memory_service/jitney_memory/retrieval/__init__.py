"""Answering recalls: this process's replica of the indexes, the embedder, rewriting and reranking."""
