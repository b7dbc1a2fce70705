"""Wrong results: choosing checks and audits, finding who is to blame, and repairing."""
