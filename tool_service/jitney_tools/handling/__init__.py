"""From a request to its reply: permits, retries and fallbacks around the ledger and the limits."""
