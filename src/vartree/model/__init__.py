"""The frozen tree, its schema and conditions, prediction, and the model file."""
