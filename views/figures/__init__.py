"""Pure functions from the inspector's results to Plotly figures."""
