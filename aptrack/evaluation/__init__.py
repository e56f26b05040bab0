"""Running benchmarks, and scoring them as their own toolkits do."""
