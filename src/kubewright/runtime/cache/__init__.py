"""The informers, which keep a copy of the watched objects, and who depends on which of them."""
