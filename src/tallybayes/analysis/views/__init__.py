"""Results as people see them: `plain` and `summary_wording` have the words, and `markup` the HTML."""
