"""The wall time of `kubewright verify hello`, from the command's start to its end."""

import statistics
import subprocess
import sys
import time

times = []
for _ in range(5):
    began = time.monotonic()
    command = [sys.executable, "-m", "kubewright", "verify", "hello"]
    subprocess.run(command, check=True, capture_output=True)
    times.append(time.monotonic() - began)
print(f"verify hello: {statistics.median(times):.1f} s ({min(times):.1f}-{max(times):.1f})")
