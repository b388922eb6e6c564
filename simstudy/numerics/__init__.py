"""Batched numerical tools. No row's result depends on its neighbours, to the last bit."""
