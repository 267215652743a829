"""One value of a text changes, and all other values and all comments stay."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from kubegen.support import yaml_text

WORDS = st.text("ay1e0: #-'\"", max_size=4)
MAPS = st.dictionaries(
    st.sampled_from("abc"),
    st.recursive(WORDS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("k"), inner)),
)
LAYOUTS = [
    yaml.safe_dump,
    lambda data: yaml.safe_dump(data, indent=4, default_flow_style=None),
    lambda data: "\ufeff# top\r\n" + yaml.safe_dump(data).replace("\n", "  # note\r\n"),
    lambda data: json.dumps(data, indent="\t"),
]


@given(MAPS, st.sampled_from("abd"), MAPS | WORDS, st.sampled_from(LAYOUTS))
def test_any_key_and_any_list_can_be_given_a_value(data, key, value, layout):
    text = layout(data)
    changed = yaml_text.assign(text, (key,), value)
    assert yaml_text.load(changed) == data | {key: value}
    assert changed.count("# note") == text.count("# note")
    if isinstance(items := data.get(key), list):
        longer = yaml_text.assign(text, (key, len(items)), value)
        assert yaml_text.load(longer) == data | {key: [*items, value]}
        assert longer.count("# note") == text.count("# note")


def test_a_value_that_an_alias_shares_is_not_changed():
    text = "a: &shared {k: one}\nb: *shared\n"
    with pytest.raises(ValueError, match="alone"):
        yaml_text.assign(text, ("b", "k"), "two")
    assert yaml_text.assign(text, ("c",), "two") == text + "c: two\n"
