"""The figures that a study file describes, drawn from selected rows."""
