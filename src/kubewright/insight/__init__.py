"""Tools that observe an operator or a cluster: `plan`, `why`, and parts that `verify` shares."""
