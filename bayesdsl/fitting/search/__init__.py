"""The search for a posterior's modes, from the starts that the model's structure suggests. `exploration` leads it."""
