"""From a config to stored rows: plan, trials, isolation and clusters."""
