"""A JSON patch between two values, applied to the first, gives the second."""

from hypothesis import given
from hypothesis import strategies as st

from kubewright.model.wire.patch import apply_json_patch, json_patch

JSON = st.recursive(
    st.none() | st.integers() | st.text("a/~1"),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("a/~01"), inner, max_size=3)
    ),
    max_leaves=10,
)


@given(JSON, JSON)
def test_a_patch_leads_from_one_value_to_the_other(old, new):
    assert apply_json_patch({"x": old}, json_patch({"x": old}, {"x": new})) == {"x": new}


def test_a_patch_can_replace_the_whole_document():
    assert apply_json_patch([1], json_patch([1], {"a": 2})) == {"a": 2}
