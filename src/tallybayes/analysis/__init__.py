"""What is made of a model's scores: decisions, explanations, evaluations, summaries and reports."""
