"""Shared by the OpenAI and GPTBots APIs: requests with inline files and synchronous replies."""
