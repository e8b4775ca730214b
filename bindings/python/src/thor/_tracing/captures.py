class Captures:
    def __init__(self, trace, function, statics):
        self.function, self.statics, self.guards, self.arrays = function, statics, [], []

    def __enter__(self):
        return self

    def __exit__(self, *a):
        pass
