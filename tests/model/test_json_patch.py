"""A JSON patch between two values, applied to the first, gives the second."""

from hypothesis import given
from hypothesis import strategies as st

from kubewright.model.patch import json_patch, patched

JSON = st.recursive(
    st.none() | st.integers() | st.text("a/~1"),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text("a/~01"), inner, max_size=3)
    ),
    max_leaves=10,
)


@given(JSON, JSON)
def test_a_patch_leads_from_one_value_to_the_other(old, new):
    assert patched({"x": old}, json_patch({"x": old}, {"x": new})) == {"x": new}
