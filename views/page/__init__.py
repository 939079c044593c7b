"""The page: Gradio wiring around the figures and templates. Each tab is one module."""
