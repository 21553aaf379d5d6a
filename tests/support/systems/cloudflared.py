"""How cloudflared picks a rule, written from its source, with the same regex dialect (RE2)."""

import re2


def matching_rule(rules, host, path):
    for rule in rules:
        name = rule.get("hostname", "*")
        fits = name in ("*", host) or (name.startswith("*.") and host.endswith(name[1:]))
        if fits and re2.search(rule.get("path", ""), path):
            return rule
    raise AssertionError("there is no catch-all")
