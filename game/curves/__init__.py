"""Parametric curves, fitted to squared error by one trainer."""
