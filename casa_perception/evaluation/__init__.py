"""Detection scores, bag replay and reports."""
