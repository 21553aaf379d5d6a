"""What an operator does, seen from outside: `plan`, `why`, and the means that `verify` shares."""
