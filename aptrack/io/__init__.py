"""Files in and out: frames, labels, results and videos."""
