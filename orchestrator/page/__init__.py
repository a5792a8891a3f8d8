"""`report.html`: a sweep in one file that needs nothing else."""
