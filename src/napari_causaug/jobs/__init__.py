"""Job folders, the queue, and the launchers that run them."""
