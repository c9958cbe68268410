"""The families of parametric curves: for each, its value, its Jacobian, and initial coefficients
for fitting.
"""
