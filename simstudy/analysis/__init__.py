"""From stored fits to measures, verdicts and their explanations."""
