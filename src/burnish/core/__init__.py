"""The nouns that every other package uses, with the config, the store and small utilities."""
