"""The data types that all other packages share: boards, circuits and linear constraints."""
