"""Block statistics: tiles of weights, sampled by a plan or scanned in full, and the blocks that a file stores."""
