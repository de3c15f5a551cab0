"""Each module here has `register(app: typer.Typer)`, and is found by being here.

All of them load for `wakeful --help`, so they import the rest of Wakeful inside their functions.
"""
