"""Everything that serves a small local model: its llama.cpp runtime, its judge and its prompt edits."""
