"""From the user's containers to a table, and back."""
