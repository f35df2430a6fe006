"""Retrieval evaluation: test collections, runs and trec_eval metrics."""
