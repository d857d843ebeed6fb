"""Between Pydantic AI's models and ADK's, in both directions. It needs the `pydantic-ai` extra."""
