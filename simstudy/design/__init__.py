"""From a validated specification to cells that can be run, with what theory says of them."""
