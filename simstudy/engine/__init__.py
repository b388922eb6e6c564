"""From cells to fits, in this process, on local workers or on a cluster."""
