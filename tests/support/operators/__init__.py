"""Small operators that exist only to be tested."""
