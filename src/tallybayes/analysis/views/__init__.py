"""Results as people see them: `plain` has the wording and the text, and `markup` the HTML."""

from typing import Any

from . import markup, plain


def model_repr(model: Any) -> str:
    """Replaced by `plain.model_repr`."""
    return plain.model_repr(
        plain.call(type(model).__name__, model.get_params(), {"tune": True, "interactions": True}),
        model._engine.state,
    )


def model_html(model: Any) -> str:
    """Replaced by `markup.model_html`."""
    return markup.model_html(model_repr(model), None)
