"""How the security plugin's files become requests to its API."""

import pytest

import kubewright as kw
from kubewright.operators.opensearch.features.security_files import parse_entries

HASH = "$2y$12$" + "a" * 53
USERS = "_meta: {type: internalusers, config_version: 2}\n"
CONFIG = "_meta: {type: config, config_version: 2}\nconfig: {dynamic: {authc: {%s}}}"


def users(text):
    return parse_entries({"internal_users.yml": text}, {"ann": f"{HASH}\n".encode()})


def test_a_file_as_people_save_it_gives_the_same():
    clean = f"{USERS}admin: {{hash: demo}}\nann:\n  static: false\n  backend_roles: [a]\n"
    assert users(clean) == {"internalusers/ann": {"backend_roles": ["a"], "hash": HASH}}
    assert users("\ufeff---\r\n" + clean.replace("\n", "\r\n") + "---\r\n") == users(clean)


def test_a_name_is_text_in_its_path():
    roles = '_meta: {type: roles, config_version: 2}\n"../a?b": {}'
    assert list(parse_entries({"roles.yml": roles}, {})) == ["roles/..%2Fa%3Fb"]


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("internal_users.yml", "", "must be one document"),
        ("internal_users.yml", "ann: {}", "_meta"),
        ("roles.yml", USERS, "type: roles"),
        ("internal_users.yml", f"{USERS}ann: [", "line 3|line 2"),
        ("internal_users.yml", f"{USERS}ann:", "must be a mapping"),
        ("internal_users.yml", f"{USERS}ann: {{hash: x}}", "belongs in security.hashesSecretName"),
        ("internal_users.yml", f"{USERS}bob: {{}}", "no bcrypt hash for 'bob'"),
        ("internal-users.yml", USERS, "is none of"),
        ("config.yml", CONFIG % "a: 1", "must hold the domains"),
    ],
)
def test_a_malformed_file_is_named(file, text, message):
    with pytest.raises(kw.Failed, match=f"{file}: .*({message})"):
        parse_entries({file: text}, {})


@pytest.mark.parametrize(
    ("domain", "is_added"),
    [
        ("{http_authenticator: {type: basic}}", False),
        ("{http_authenticator: {type: basic}, http_enabled: false}", True),
        ("{http_authenticator: {type: basic}, authentication_backend: {type: ldap}}", True),
        ("{http_authenticator: {type: openid}}", True),
    ],
)
def test_no_config_takes_passwords_away(domain, is_added):
    [config] = parse_entries({"config.yml": CONFIG % f"a: {domain}"}, {}).values()
    assert ("kubewright" in config["dynamic"]["authc"]) == is_added
