"""The two ways of running work: in local processes, and on Celery workers."""
