"""Deciding which replica of an operator may act, by one leader or by shards."""
