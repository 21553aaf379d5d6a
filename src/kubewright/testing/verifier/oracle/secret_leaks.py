"""Values of Secrets in text that others can read."""

import json
import re
from collections.abc import Sequence

from kubewright.model.redact import Redactor
from kubewright.testing.verifier.harness.run import Record
from kubewright.testing.verifier.harness.samples import kind_of
from kubewright.testing.verifier.protocol import Json
from kubewright.testing.verifier.report import Finding

SHORTEST = 6
_CREDENTIAL = re.compile(r"pass|pwd|secret|token|key|credential", re.I)
_PUBLIC = re.compile(
    r"(^|[-_.])(?i:id|user|username|name|host|hostname|port|database|dbname|type|provider|region"
    r"|endpoint|address|crt|pub)$|[a-z](Id|ID|Name)$"
)


class Secrecy:
    """A Secret also holds what is no secret, such as a host's name.

    So a value counts if a sample gave it, if it was generated, or if its key says that it is one.
    """

    def __init__(self, samples: Sequence[Json], clean: Sequence[Record]) -> None:
        secrets = [sample for sample in samples if kind_of(sample) == ("", "Secret")]
        self._open = json.dumps([s for s in samples if s not in secrets], ensure_ascii=False)
        constant = set.intersection(*(set(record.secrets) for record in clean))
        self._keys = {key for secret in secrets for key in secret["data"]}
        self._keys |= {
            k for r in clean for text, (_, k) in r.secrets.items() if text not in constant
        }

    def leak_in(self, record: Record) -> Finding | None:
        for text, (secret, key) in record.secrets.items():
            if self._counts(text, key):
                redact = Redactor()
                redact.learn({"stringData": {key: text}})
                for said in sorted(record.said, key=lambda said: (said.line is None, said.text)):
                    if redact(said.text) != Redactor()(said.text):
                        problem = f"the value of `{key}` in {secret} reaches {said.where}"
                        return Finding(problem=problem, line=said.line)
        return None

    def _counts(self, text: str, key: str) -> bool:
        guarded = key in self._keys or _CREDENTIAL.search(key)
        known = _PUBLIC.search(key) or text.strip() in self._open
        return bool(guarded and not known and len(text.strip()) >= SHORTEST)
