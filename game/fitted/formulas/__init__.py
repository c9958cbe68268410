"""The families of curves: for each its value, its Jacobian, and guesses to start a fit from."""
