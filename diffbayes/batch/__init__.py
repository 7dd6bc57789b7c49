"""From files to files: one fit, or a sweep of jobs on local workers or a cluster."""
