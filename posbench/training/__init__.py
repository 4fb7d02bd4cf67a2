"""One run: its model, batches, optimizer, loop and evaluation."""
