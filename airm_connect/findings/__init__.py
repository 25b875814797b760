"""What a check finds, in preflight and in `verify` alike."""
