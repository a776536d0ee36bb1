"""What fusec shows of a fusion: tables, JSON, listings and graphs."""
