"""Models, explanations and evaluations as people see them: `plain` has the text, and `markup` the HTML."""

from .markup import evaluation_html, explanation_html, model_html
from .plain import evaluation_repr, explanation_repr, model_repr

__all__ = [
    "evaluation_html",
    "evaluation_repr",
    "explanation_html",
    "explanation_repr",
    "model_html",
    "model_repr",
]
