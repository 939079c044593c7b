"""Getting at bytes: on this machine, on the Hub or at a URL, within an access policy."""
