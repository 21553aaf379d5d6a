"""`verify`: runs an operator again and again under faults, and compares where it ends up.

This process is the user and the judge. The operator runs in forked processes, its *lives*, so that
a crash is a real SIGKILL. Before each write or outside call, a life asks what should befall it.
"""
