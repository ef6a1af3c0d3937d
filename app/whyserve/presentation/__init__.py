"""Results as charts, reports and tables."""
