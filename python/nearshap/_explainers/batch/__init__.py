"""`Explainer.write`: from a file of rows to a folder of results, a part at a time."""
