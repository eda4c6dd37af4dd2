"""Results as people see them: `plain` has the wording and the text, and `markup` the HTML."""
