"""What the scheduler remembers for people to look at. It decides nothing by any of it.

Every record has a fixed bound, and gets coarser rather than larger as a job goes on.
"""
