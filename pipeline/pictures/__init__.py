"""Pictures of boards: for a terminal, as SVG or PNG, and as an interactive page."""
