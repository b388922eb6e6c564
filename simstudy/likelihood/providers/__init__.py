"""The three sources of a likelihood's value and derivatives, and the choice among them."""
