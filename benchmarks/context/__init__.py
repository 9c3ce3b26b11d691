"""`ContextExplainer` on a small public language model, beside Captum, shapiq and ContextCite."""
