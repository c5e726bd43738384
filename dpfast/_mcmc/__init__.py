"""One chain, several chains, and the record of their draws."""
