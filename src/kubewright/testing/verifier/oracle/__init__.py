"""The rules that decide from the record of a run whether the operator behaved correctly."""
