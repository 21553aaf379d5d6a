"""YAML is read as kubectl reads it. The real kubectl gives the expected results."""

import json
import subprocess

import pytest
import yaml as pyyaml
from hypothesis import given
from hypothesis import strategies as st

import kubewright as kw
from kubewright.model import yaml
from kubewright.testing.programs import control_plane

SCALARS = """= 12:30 2024-01-01 2001-12-14T21:59:43Z y Y yes n No on OFF tRue ~ null Null 0755 0o17
089 0x1F 0b11 -0b11 1_000 +1 -0 1e3 1E-2 .5 5. 1.10 1e 0x 1.2.3 - _1 '1' "y" !!str&1 !!int&'3'
!!float&1 9223372036854775807 1e400 a:b a#b é"""
HEAD = "apiVersion: a.io/v1\nkind: A\nmetadata: {name: a}\n"


def as_kubectl(path):
    command = [control_plane() / "kubectl", "label", "--local", "-f", path, "a-", "-o", "json"]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    decoder = json.JSONDecoder()
    objects = []
    while text := text[text.find("{") :] if "{" in text else "":
        obj, end = decoder.raw_decode(text)
        objects.append(obj)
        text = text[end:]
    return objects


def without_metadata(objects):
    return [{key: value for key, value in obj.items() if key != "metadata"} for obj in objects]


def test_scalars_keys_and_merges_are_read_as_kubectl_reads_them(tmp_path):
    lines = [
        f"v{n}: {text.replace('&', ' ')}" for n, text in enumerate(SCALARS.split()) if text != "-"
    ]
    lines += [
        "keys: {on: 1, 010: 2, 1.5: 3}",
        "flow: [2001:db8::, a:b]",
    ]
    lines += [
        "base: &b {a: 1, c: 1}",
        "merged: {c: 0, <<: [*b, {d: 2, a: 9}], a: 2}",
        "twice: 1",
        "twice: 2",
    ]
    (path := tmp_path / "a.yaml").write_text(HEAD + "\n".join(lines) + "\nblock: |\n  a:,\n")
    [ours] = without_metadata(yaml.load_objects(path))
    [theirs] = without_metadata(as_kubectl(path))
    assert json.dumps(ours, sort_keys=True, indent=0) == json.dumps(
        theirs, sort_keys=True, indent=0
    )


def test_the_corpus_is_read_as_kubectl_reads_it(corpus):
    paths = [*corpus.glob("crds/*alertmanagerconfigs*"), *corpus.glob("samples/istio/*-valid.yaml")]
    assert paths
    for path in paths:
        assert without_metadata(yaml.load_objects(path)) == without_metadata(as_kubectl(path))


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\n# nothing\n---\n{text}...\n---\n".encode(),
        lambda text: json.dumps(pyyaml.safe_load(text), indent="\t").encode(),
        lambda text: json.dumps({"kind": "List", "items": [pyyaml.safe_load(text)]}).encode(),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(tmp_path, save):
    text = HEAD + "text: |\n  é\n  b\n"
    (path := tmp_path / "a.yaml").write_bytes(save(text))
    assert yaml.load_objects(path) == [pyyaml.safe_load(text)]


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\n b: 2", "f, line 2: mapping values are not allowed"),
        ("a: {{ template }}", "template"),
        ("a: .inf", "JSON has no .inf"),
        ("a: &a [*a]", "names no finished anchor"),
        ("[" * 100_000, "line 1: .*nest"),
        (BOMB, "aliases stand for more than"),
        (b"a: \xff", "f: "),
    ],
    ids=range(7),
)
def test_bad_input_is_refused_with_the_cause(text, message):
    with pytest.raises(kw.DecodeError, match=message):
        yaml.load(text, "f")


@given(st.sampled_from([*SCALARS.split(), "<<"]) | st.text().filter(lambda t: "\ufdd0" not in t))
def test_output_reads_back_as_kubectl_and_as_pyyaml_read_it(text):
    document = {"a": text, text: [text]}
    assert yaml.load(yaml.dump([document])) == [document]
    assert pyyaml.load(yaml.dump([document]), pyyaml.CSafeLoader) == document
