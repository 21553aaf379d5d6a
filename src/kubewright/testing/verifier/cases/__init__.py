"""What all checks share: the scripts, the context, and the runner that confirms findings."""
