"""What fitting tells its user: the figures, the doubtful labels, and the page."""
