"""From config files and overrides to validated settings: `compose` merges them, and `settings_of` checks them."""
