"""The language of features: expressions over a table's columns, as trees and as text."""
