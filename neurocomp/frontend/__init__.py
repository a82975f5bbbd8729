"""From graphs and files to a validated `Network`."""
