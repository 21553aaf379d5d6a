"""Rewrites `contract/` and `docs/reference/`, unless the code would break what was released."""

import sys

from tools import contract, reference, secret_keys

current = contract.current() | {"secrets": secret_keys.current()}
broken = contract.breaks(contract.recorded(), current)
if broken:
    sys.exit("\n".join(["This would break what was released:", *broken]))
files = contract.files(current) | reference.files()
for path, text in files.items():
    path.write_text(text, encoding="utf-8")
