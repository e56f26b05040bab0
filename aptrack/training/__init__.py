"""Training: recipes, the data that they draw on, the loss and the loop."""
