"""One module for each family of operations. Importing it registers their rules."""

from thor._transforms.rules import elementwise, host, indexing, marks, products, reductions, views

__all__ = ["elementwise", "host", "indexing", "marks", "products", "reductions", "views"]
