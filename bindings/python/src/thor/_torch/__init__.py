"""The backend of `torch.compile(model, backend="thor")`. Only `report` can be imported without PyTorch.

AOTAutograd gives `backend` graphs of ATen operations. `partition` cuts each into parts that Thor fuses and operations
that PyTorch runs. For each new set of sizes, a `part` has `translation` turn its operations into nodes, by the table
in `aten`, and has `weights` compute what depends on the model's weights alone.
"""
