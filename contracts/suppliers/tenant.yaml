# A made-up purchasing office.
models:
  llm: {provider: openai, base_url: "${MODEL_URL}", model: "${MODEL}", max_tokens: 8192}
