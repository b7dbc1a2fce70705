"""The dashboard's page, its metrics and its key. ``scheduler.http`` serves them."""
