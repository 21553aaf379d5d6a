import sys

from tools import contract, reference

parts = contract.current()
if broken := contract.breaks(contract.recorded(), parts):
    sys.exit("\n".join(["This would break what was released:", *broken]))
for path, text in (contract.files(parts) | reference.files()).items():
    path.write_text(text, encoding="utf-8")
