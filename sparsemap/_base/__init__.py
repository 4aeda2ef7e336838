"""What every other layer uses: arrays, precisions, threads and memory."""
