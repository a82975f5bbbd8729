"""Programs and results as tables, figures and pages. Users' names are always text."""
