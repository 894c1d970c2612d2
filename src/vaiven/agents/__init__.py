"""The agents that answer a turn: a model with tools, a flow, or custom Python code."""
