# The extension module `thor._thor`.
