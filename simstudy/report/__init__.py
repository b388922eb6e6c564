"""An analysis as sentences, tables, figures and one HTML page."""
