"""From overrides and YAML to a validated plan of cells."""
