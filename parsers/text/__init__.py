"""What every text format starts from: clean text, the JSON inside it, and the totals that it states."""
