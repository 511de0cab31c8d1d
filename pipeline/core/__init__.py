"""What every layer needs: errors, outcomes, arrays, text, files, progress and plugins."""
