"""Jobs: what is stored about them, and the processes that run them."""
