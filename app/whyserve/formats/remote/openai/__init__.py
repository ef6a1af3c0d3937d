"""A language model behind a server with OpenAI's route for completions."""
