"""Reading and writing boards, circuits and the files that accompany them."""
