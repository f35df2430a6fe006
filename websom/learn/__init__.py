"""Learning from examples: classifiers, rules, screening, outliers and duplicates."""
