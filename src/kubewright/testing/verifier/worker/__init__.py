"""The code that runs in the operator's own processes, which the verifier starts and kills."""
