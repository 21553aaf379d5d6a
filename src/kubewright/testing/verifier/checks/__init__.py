"""The checks that `--only` names, each of which decides what runs to make and what to expect."""
